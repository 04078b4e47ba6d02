#include "workspace/store/changes.h"

#include "workspace/store/folder.h"
#include "workspace/store/path.h"

static enum walk_step walk_item(const struct walk *walk, struct buffer *path, struct item before, struct item after);

static enum walk_step walk_content(const struct walk *walk, struct buffer *path, struct item before, struct item after)
{
    FOLDER_AUTO struct folder old = { 0 }, new = { 0 };
    if (!folder_load(&old, walk->objects, before) || !folder_load(&new, walk->objects, after))
        return WALK_FAIL;
    struct item items[2];
    for (const char *name; (name = folders_next((struct folder *[]){ &old, &new }, 2, items));) {
        size_t size = path_enter(path, name);
        enum walk_step step = walk_item(walk, path, items[0], items[1]);
        path_leave(path, size);
        if (step == WALK_FAIL || step == WALK_STOP)
            return step;
    }
    return WALK_SKIP;
}

static enum walk_step walk_item(const struct walk *walk, struct buffer *path, struct item before, struct item after)
{
    struct change change = { buffer_text(path), before, after };
    enum walk_step step = WALK_ENTER;
    if (item_equals(before, after))
        return WALK_SKIP;
    if (walk->start && path_compare(change.path, walk->start) < 0)
        step = path_covers(change.path, walk->start) ? WALK_ENTER : WALK_SKIP;
    else if (path->size)
        step = walk->visit(walk->context, &change);
    return step == WALK_ENTER ? walk_content(walk, path, before, after) : step;
}

bool changes_walk(const struct walk *walk, struct change top)
{
    BUFFER_AUTO struct buffer path = { 0 };
    path_enter(&path, top.path);
    return walk_item(walk, &path, top.before, top.after) != WALK_FAIL;
}

struct tally {
    uint64_t count, count_max;
};

static enum walk_step count_change(void *context, const struct change *change)
{
    struct tally *tally = context;
    struct item only = !change->before.mode ? change->after : !change->after.mode ? change->before : NO_ITEM;
    tally->count += item_has_blob(change->before) || item_has_blob(change->after) || item_equals(only, empty_directory);
    return tally->count < tally->count_max ? WALK_ENTER : WALK_STOP;
}

bool changes_count(struct objects *objects, struct item before, struct item after, uint64_t count_max, uint64_t *count)
{
    struct tally tally = { 0, count_max };
    bool walked = changes_walk(&(struct walk){ objects, count_change, &tally }, (struct change){ "", before, after });
    *count = tally.count;
    return walked;
}

static enum walk_step check_path(void *error, const struct change *change)
{
    const char *fault = path_fault(change->path);
    return walk_enter_if(!fault || fail(error, STATUS_INVALID_PARAMS, "/%.200s: %s", change->path, fault));
}

bool changes_check_fit(struct objects *objects, const char *path, struct item item)
{
    return changes_walk(&(struct walk){ objects, check_path, objects->error }, (struct change){ path, NO_ITEM, item });
}
