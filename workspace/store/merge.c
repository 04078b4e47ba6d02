#include "workspace/store/merge.h"

#include "workspace/store/blob.h"
#include "workspace/store/folder.h"
#include "workspace/store/path.h"

static bool merge_item(struct merge *merge, struct buffer *path, struct merge_sides sides, struct item *merged);

static git_merge_file_input input_of(const struct blob *blob)
{
    return (git_merge_file_input){ GIT_MERGE_FILE_INPUT_VERSION, blob->content.data, blob->content.size };
}

/* Leaves `merged` absent if the lines do not merge. */
static bool merge_lines(struct merge *merge, struct merge_sides sides, struct item *merged)
{
    struct objects *objects = merge->objects;
    BLOB_AUTO struct blob base = { 0 }, ours = { 0 }, theirs = { 0 };
    if (!blob_open(&base, objects, &sides.base.id) || !blob_open(&ours, objects, &sides.ours.id) ||
        !blob_open(&theirs, objects, &sides.theirs.id))
        return false;
    bool succeeded = true, is_clean = false;
    if (blob_is_text(&base) && blob_is_text(&ours) && blob_is_text(&theirs)) {
        git_merge_file_input inputs[] = { input_of(&base), input_of(&ours), input_of(&theirs) };
        git_merge_file_result result = { 0 };
        succeeded = git_succeeded(git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL), "merge a file",
                                  objects->error);
        is_clean = succeeded && result.automergeable;
        if (is_clean)
            succeeded = blob_add_bytes(objects, (struct slice){ result.ptr, result.len }, &merged->id);
        git_merge_file_result_free(&result);
    }
    if (!is_clean)
        *merged = NO_ITEM;
    return succeeded;
}

/* The executable bit and the content merge each by itself. */
static bool merge_files(struct merge *merge, struct merge_sides sides, struct item *merged)
{
    *merged = (struct item){ sides.ours.mode == sides.base.mode ? sides.theirs.mode : sides.ours.mode, sides.ours.id };
    if (git_oid_equal(&sides.ours.id, &sides.base.id))
        merged->id = sides.theirs.id;
    else if (!git_oid_equal(&sides.theirs.id, &sides.base.id) && !git_oid_equal(&sides.theirs.id, &sides.ours.id))
        return merge_lines(merge, sides, merged);
    return true;
}

static bool merge_directories(struct merge *merge, struct buffer *path, struct merge_sides sides, struct item *merged)
{
    FOLDER_AUTO struct folder base = { 0 }, ours = { 0 }, theirs = { 0 }, result = { 0 };
    if (!folder_load(&base, merge->objects, sides.base) || !folder_load(&ours, merge->objects, sides.ours) ||
        !folder_load(&theirs, merge->objects, sides.theirs))
        return false;
    struct item items[3], item;
    for (const char *name; (name = folders_next((struct folder *[]){ &base, &ours, &theirs }, 3, items));) {
        size_t size = path_enter(path, name);
        if (!merge_item(merge, path, (struct merge_sides){ items[0], items[1], items[2] }, &item))
            return false;
        path_leave(path, size);
        folder_add(&result, name, item);
    }
    /* A directory that one side removed stays only for what the other put in it. */
    *merged = NO_ITEM;
    bool was_removed = item_is_directory(sides.base) && (!sides.ours.mode || !sides.theirs.mode);
    return (was_removed && !folder_count(&result)) || folder_save(&result, merge->objects, merged);
}

static struct item resolve(struct merge *merge, struct buffer *path, struct merge_sides sides)
{
    struct conflict conflict = { arena_text(&merge->arena, buffer_slice(path)),
                                 !sides.theirs.mode ? "removed"
                                 : sides.base.mode  ? "modified"
                                                    : "added",
                                 sides.theirs };
    BUFFER_PUSH(&merge->conflicts, conflict);
    return merge->prefers_theirs ? sides.theirs : sides.ours;
}

static bool is_directory_or_absent(struct item item)
{
    return !item.mode || item_is_directory(item);
}

static bool merge_item(struct merge *merge, struct buffer *path, struct merge_sides sides, struct item *merged)
{
    *merged = sides.ours;
    if (item_equals(sides.theirs, sides.base) || item_equals(sides.theirs, sides.ours) ||
        (merge->ignores_removals && !sides.theirs.mode))
        return true;
    bool may_hide_removals =
        merge->ignores_removals && item_is_directory(sides.ours) && item_is_directory(sides.theirs);
    *merged = sides.theirs;
    if (item_equals(sides.ours, sides.base) && !may_hide_removals)
        return true;
    if (is_directory_or_absent(sides.ours) && is_directory_or_absent(sides.theirs))
        return merge_directories(merge, path, sides, merged);
    *merged = NO_ITEM;
    if (!merge->is_by_file && item_is_file(sides.base) && item_is_file(sides.ours) && item_is_file(sides.theirs) &&
        !merge_files(merge, sides, merged))
        return false;
    if (!merged->mode)
        *merged = resolve(merge, path, sides);
    return true;
}

bool merge_trees(struct merge *merge, const char *path, struct merge_sides sides, struct item *merged)
{
    BUFFER_AUTO struct buffer walked = { 0 };
    path_enter(&walked, path);
    return merge_item(merge, &walked, sides, merged);
}

void merge_fini(struct merge *merge)
{
    buffer_fini(&merge->conflicts);
    arena_fini(&merge->arena);
}
