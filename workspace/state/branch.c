#include "workspace/state/branch.h"

#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/file.h"
#include "workspace/state/access.h"
#include "workspace/store/draft.h"
#include "workspace/sync/host.h"
#include "workspace/sync/layers.h"

const char *const mode_names[] = { "branch-merge", "exclusive-lock", "none", NULL };
const char *const resolution_names[] = { "fail", "workspace", "sandbox", "keep-both", NULL };
static const char *const state_names[] = { "running", "unmerged", "merged", NULL };

static bool read_choice(struct workspace *workspace, struct json record, const char *key, const char *const *names,
                        size_t *choice)
{
    return inputs_choose(scan_text(scan_get(record, key), workspace->arena), key, names, choice, workspace->error);
}

bool branch_parse(struct workspace *workspace, struct json record, struct branch *branch)
{
    *branch = (struct branch){ .name = scan_text(scan_get(record, "branch"), workspace->arena),
                               .holder = scan_text(scan_get(record, "holder"), workspace->arena),
                               .has_git = scan_is_true(scan_get(record, "git")),
                               .keeps_missing = scan_is_true(scan_get(record, "keepsMissing")),
                               .start = tree_of(record, "start"),
                               .base = tree_of(record, "base"),
                               .tree = tree_of(record, "tree"),
                               .offer = tree_of(record, "offer"),
                               .replaced = tree_of(record, "replaced"),
                               .injected = scan_get(record, "injected"),
                               .origin = scan_get(record, "origin"),
                               .saved = scan_get(record, "saved"),
                               .outcome = scan_get(record, "outcome") };
    return workspace_path(workspace, scan_get(record, "path"), "path", &branch->path) &&
           read_choice(workspace, record, "state", state_names, &branch->state) &&
           read_choice(workspace, record, "mode", mode_names, &branch->mode) &&
           read_choice(workspace, record, "resolution", resolution_names, &branch->resolution);
}

bool branch_find(struct workspace *workspace, const char *name, struct branch *branch)
{
    struct json record;
    *branch = (struct branch){ 0 };
    return inputs_check_name(name, "branch", workspace->error) &&
           workspace_get(workspace, arena_format(workspace->arena, BRANCH_PREFIX "%s", name), &record) &&
           (!record.kind || branch_parse(workspace, record, branch));
}

bool branch_require(struct workspace *workspace, const char *name, struct branch *branch)
{
    return branch_find(workspace, name, branch) &&
           (branch->name ||
            fail(workspace->error, STATUS_NOT_FOUND, "workspace '%s' has no branch '%s'", workspace->name, name));
}

void branch_emit(const struct branch *branch, struct buffer *out)
{
    emit_text(out, "branch", branch->name);
    emit_text(out, "state", state_names[branch->state]);
    path_emit(out, "path", branch->path);
    emit_text(out, "mode", mode_names[branch->mode]);
    emit_text(out, "resolution", resolution_names[branch->resolution]);
    emit_string_if(out, "holder", slice_of(branch->holder));
    tree_emit(out, "base", branch->base);
    tree_emit(out, "tree", branch->tree);
}

bool branch_write(struct workspace *workspace, struct update *update, const struct branch *branch)
{
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    branch_emit(branch, &record);
    emit_boolean(&record, "git", branch->has_git);
    emit_boolean(&record, "keepsMissing", branch->keeps_missing);
    tree_emit(&record, "start", branch->start);
    tree_emit(&record, "offer", branch->offer);
    tree_emit(&record, "replaced", branch->replaced);
    emit_raw(&record, "injected", branch->injected.text);
    emit_raw(&record, "origin", branch->origin.text);
    emit_raw(&record, "saved", branch->saved.text);
    emit_raw(&record, "outcome", branch->outcome.text);
    emit_text(&update->entry, "branch", branch->name);
    return update_write(workspace, update, arena_format(workspace->arena, BRANCH_PREFIX "%s", branch->name),
                        workspace_keep(workspace, &record, '}'));
}

int branch_hold(struct workspace *workspace, const char *name)
{
    if (!inputs_check_name(name, "branch", workspace->error))
        return -1;
    int lock =
        host_lock(arena_format(workspace->arena, "%s/runs/%s.lock", workspace->home, name), LOCK_EX, workspace->error);
    if (lock >= 0 && !head_load(workspace))
        descriptor_close(&lock);
    return lock;
}

const char *branch_fingerprints(struct workspace *workspace, const char *name)
{
    return arena_format(workspace->arena, "%s/runs/%s.seen", workspace->home, name);
}

void branch_release_files(struct workspace *workspace, const char *name)
{
    layers_release(&workspace->objects, name);
    unlink(branch_fingerprints(workspace, name));
}

bool checkpoint_add(struct workspace *workspace, struct update *update, struct item tree, const char *label,
                    bool is_automatic, struct json *record)
{
    BUFFER_AUTO struct buffer text = { 0 };
    const char *ref = arena_format(workspace->arena, "checkpoint:checkpoint-%" PRIu64, update->now.version);
    emit_open(&text, NULL, '{');
    emit_text(&text, "id", strchr(ref, ':') + 1);
    emit_text(&text, "ref", ref);
    emit_string_if(&text, "label", slice_of(label));
    emit_time(&text, "createdAt", update->now.time_ms);
    emit_boolean(&text, "automatic", is_automatic);
    tree_emit(&text, "tree", tree);
    struct json made = workspace_keep(workspace, &text, '}');
    emit_raw(&update->entry, "checkpoint", made.text);
    if (record)
        *record = made;
    return update_write(workspace, update, checkpoint_key(ref, workspace->arena), made);
}

static const char *after_prefix(const char *text, const char *prefix)
{
    return slice_starts_with(slice_of(text), slice_of(prefix)) ? text + strlen(prefix) : NULL;
}

const char *checkpoint_key(const char *ref, struct arena *arena)
{
    const char *number = after_prefix(after_prefix(ref, "checkpoint:") ?: ref, "checkpoint-");
    return number ? arena_format(arena, CHECKPOINT_PREFIX "%.30s", number) : NULL;
}

bool branch_graft(struct workspace *workspace, const struct branch *branch, struct item part, struct item *tree)
{
    struct objects *objects = &workspace->objects;
    *tree = workspace->head.tree;
    for (const char *slash = branch->path; (slash = strchr(slash, '/')); slash++) {
        const char *above = arena_format(workspace->arena, "%.*s", (int)(slash - branch->path), branch->path);
        struct item there;
        if (!item_at(objects, *tree, above, &there) ||
            (item_has_blob(there) && !item_graft(objects, tree, above, NO_ITEM)))
            return false;
    }
    return item_graft(objects, tree, branch->path, part);
}

/* A branch has one directory. The rest is the head's, so that a comparison shows only the branch's doing. */
static bool resolve_branch(struct workspace *workspace, const char *ref, struct item *tree)
{
    const char *name = after_prefix(ref, "branch:") ?: after_prefix(ref, "base:") ?: after_prefix(ref, "start:") ?: after_prefix(ref, "replaced:");
    struct branch branch;
    if (!name || !branch_require(workspace, name, &branch))
        return !name;
    struct item part = after_prefix(ref, "branch:")  ? branch.tree
                       : after_prefix(ref, "base:")  ? branch.base
                       : after_prefix(ref, "start:") ? branch.start
                                                     : branch.replaced;
    *tree = NO_ITEM;
    return !part.mode || branch_graft(workspace, &branch, part, tree);
}

bool ref_resolve(struct workspace *workspace, const char *ref, struct item *tree)
{
    const char *key = ref ? checkpoint_key(ref, workspace->arena) : NULL;
    struct json record = { 0 };
    if (key && !workspace_get(workspace, key, &record))
        return false;
    *tree = !ref || strcmp(ref, "current") == 0
                ? workspace->head.tree
                : tree_of(strcmp(ref, "imported") == 0 ? workspace->head.origin : record, "tree");
    if (!tree->mode && !resolve_branch(workspace, ref, tree))
        return false;
    return tree->mode ||
           fail(workspace->error, STATUS_NOT_FOUND, "workspace '%s' has no '%.200s'", workspace->name, ref);
}
