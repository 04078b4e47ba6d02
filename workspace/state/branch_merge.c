#include "workspace/state/branch.h"
#include "workspace/store/blob.h"
#include "workspace/store/draft.h"
#include "workspace/store/merge.h"

enum {
    CONFLICT_BYTES_MAX = 64 * 1024,
};

static const char *copy_path(const struct branch *branch, const struct conflict *conflict, const char *copies,
                             struct arena *arena)
{
    const char *within = conflict->path + strlen(branch->path);
    return arena_format(arena, "%s%s", path_join(copies, within + (*within == '/'), arena),
                        conflict->theirs.mode ? "" : ".delete.json");
}

void conflicts_emit(const struct branch *branch, const struct buffer *conflicts, const char *copies, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    size_t count = BUFFER_COUNT(conflicts, struct conflict), size_max = out->size + CONFLICT_BYTES_MAX;
    emit_open(out, "conflicts", '[');
    for (size_t index = 0; index < count && out->size < size_max; index++) {
        const struct conflict *conflict = &BUFFER_ITEMS(conflicts, struct conflict)[index];
        emit_open(out, NULL, '{');
        path_emit(out, "path", conflict->path);
        emit_text(out, "kind", conflict->kind);
        emit_text(out, "resolution", resolution_names[branch->resolution]);
        if (copies)
            path_emit(out, "conflictPath", copy_path(branch, conflict, copies, &arena));
        emit_close(out, '}');
    }
    emit_close(out, ']');
    emit_number(out, "conflictCount", count);
}

static bool describe_removal(struct objects *objects, const char *path, struct item *item)
{
    BUFFER_AUTO struct buffer note = { 0 };
    emit_open(&note, NULL, '{');
    path_emit(&note, "path", path);
    buffer_append_text(&note, ",\"deletedBySandbox\":true}\n");
    item->mode = ITEM_FILE;
    return blob_add_bytes(objects, buffer_slice(&note), &item->id);
}

static bool keep_copies(struct workspace *workspace, const struct branch *branch, const struct buffer *conflicts,
                        const char *copies, struct item *root)
{
    DRAFT_AUTO struct draft draft = DRAFT_OF(&workspace->objects, *root);
    for (size_t index = 0; index < BUFFER_COUNT(conflicts, struct conflict); index++) {
        const struct conflict *conflict = &BUFFER_ITEMS(conflicts, struct conflict)[index];
        const char *path = copy_path(branch, conflict, copies, &draft.arena);
        struct item item = conflict->theirs;
        if ((!item.mode && !describe_removal(&workspace->objects, conflict->path, &item)) ||
            !changes_check_fit(&workspace->objects, path, item) || !draft_put(&draft, path, item))
            return false;
    }
    return draft_get(&draft, "", root);
}

static bool choose_copies(struct workspace *workspace, const struct branch *branch, const char **copies)
{
    *copies = branch->resolution == RESOLVE_KEEP_BOTH ? path_join(".sandbank/conflicts", branch->name, workspace->arena)
                                                      : NULL;
    return !*copies || !workspace->inputs.conflict_root.kind ||
           workspace_path(workspace, workspace->inputs.conflict_root, "conflictRoot", copies);
}

static bool apply(struct workspace *workspace, struct update *update, struct branch *branch, struct item merged)
{
    branch->base = branch->tree;
    branch->offer = NO_ITEM;
    if (branch->origin.kind == KIND_OBJECT)
        update->origin = branch->origin;
    return item_graft(&workspace->objects, &update->tree, branch->path, merged);
}

bool branch_merge(struct workspace *workspace, struct update *update, struct branch *branch, bool *is_merged)
{
    bool is_last_writer = branch->mode == MODE_NONE;
    if (is_last_writer)
        branch->resolution = RESOLVE_SANDBOX;
    MERGE_AUTO struct merge merge = { &workspace->objects, branch->resolution == RESOLVE_SANDBOX, is_last_writer,
                                      branch->keeps_missing };
    struct item ours, merged;
    const char *copies;
    uint64_t applied = 0;
    if (!choose_copies(workspace, branch, &copies) || !item_at(merge.objects, update->tree, branch->path, &ours) ||
        !merge_trees(&merge, branch->path, (struct merge_sides){ branch->base, ours, branch->tree }, &merged))
        return false;
    size_t conflict_count = BUFFER_COUNT(&merge.conflicts, struct conflict);
    *is_merged = !conflict_count || branch->resolution != RESOLVE_FAIL;
    if (*is_merged && !(changes_count(merge.objects, ours, merged, UINT64_MAX, &applied) &&
                        apply(workspace, update, branch, merged) &&
                        (!copies || keep_copies(workspace, branch, &merge.conflicts, copies, &update->tree))))
        return false;
    if (*is_merged && conflict_count)
        branch->replaced = item_is_directory(ours) ? ours : empty_directory;
    BUFFER_AUTO struct buffer outcome = { 0 };
    emit_open(&outcome, NULL, '{');
    emit_boolean(&outcome, "merged", *is_merged);
    emit_number(&outcome, "applied", applied);
    emit_number(&outcome, "skipped", *is_merged && !merge.prefers_theirs ? conflict_count : 0);
    conflicts_emit(branch, &merge.conflicts, copies, &outcome);
    branch->outcome = workspace_keep(workspace, &outcome, '}');
    update->run = branch->name;
    update->holder = branch->holder;
    return update_list_paths(workspace, update);
}
