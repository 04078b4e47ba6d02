/* checkpoint, rollback, merge and drop. */
#include "common/file.h"
#include "workspace/jobs/jobs.h"
#include "workspace/state/locks.h"
#include "workspace/store/draft.h"

static bool plan_checkpoint(struct workspace *workspace, struct update *update, void *context)
{
    struct json record;
    update->type = "checkpoint";
    if (!checkpoint_add(workspace, update, update->tree, workspace->inputs.label, workspace->inputs.automatic.value,
                        &record))
        return false;
    buffer_append(workspace->result, (struct slice){ record.text.data + 1, record.text.size - 2 });
    return true;
}

static bool run_checkpoint(struct workspace *workspace)
{
    return workspace_update(workspace, plan_checkpoint, NULL, 0);
}

/* What it undoes stays within reach, as a checkpoint. */
static bool plan_rollback(struct workspace *workspace, struct update *update, void *context)
{
    const struct inputs *inputs = &workspace->inputs;
    const char *path;
    struct item tree, item;
    struct json undo;
    if (!access_path(workspace, inputs, inputs->path, "path", &path) || !access_check_write(workspace, path) ||
        !ref_resolve(workspace, inputs->ref, &tree) || !item_at(&workspace->objects, tree, path, &item) ||
        !checkpoint_add(workspace, update, update->tree, "before a rollback", true, &undo) ||
        !item_graft(&workspace->objects, &update->tree, path, item))
        return false;
    update->type = "rollback";
    emit_text(&update->entry, "ref", inputs->ref);
    if (*path)
        path_emit(&update->entry, "path", path);
    emit_number(workspace->result, "seq", update->now.version);
    emit_raw(workspace->result, "undo", scan_get(undo, "ref").text);
    return true;
}

static bool run_rollback(struct workspace *workspace)
{
    return (workspace->inputs.ref || fail(workspace->error, STATUS_INVALID_PARAMS, "Missing ref")) &&
           workspace_update(workspace, plan_rollback, NULL, workspace->inputs.wait.value);
}

bool branch_choose_resolution(struct workspace *workspace, struct branch *branch)
{
    const char *word = workspace->inputs.resolution;
    return !word || inputs_choose(word, "resolution", resolution_names, &branch->resolution, workspace->error);
}

static bool plan_merge(struct workspace *workspace, struct update *update, void *context)
{
    struct branch branch;
    bool is_merged;
    if (!branch_require(workspace, workspace->inputs.branch, &branch) || !branch_choose_resolution(workspace, &branch))
        return false;
    if (branch.state == BRANCH_RUNNING)
        return fail(workspace->error, STATUS_FAILED, "'%s' is still running; it is merged when it finishes",
                    branch.name);
    if (branch.state == BRANCH_MERGED)
        return branch_report(workspace, &branch);
    if (!branch_merge(workspace, update, &branch, &is_merged))
        return false;
    update->type = is_merged ? "merge" : "conflict";
    branch.state = is_merged ? BRANCH_MERGED : BRANCH_UNMERGED;
    return branch_write(workspace, update, &branch) && branch_report(workspace, &branch);
}

static bool run_merge(struct workspace *workspace)
{
    return workspace_update(workspace, plan_merge, NULL, number_or(workspace->inputs.wait, MERGE_WAIT_MS));
}

static bool plan_drop(struct workspace *workspace, struct update *update, void *context)
{
    const struct inputs *inputs = &workspace->inputs;
    struct branch branch = { 0 };
    struct item tree;
    if (inputs->branch ? !branch_require(workspace, inputs->branch, &branch)
                       : !ref_resolve(workspace, inputs->ref, &tree))
        return false;
    if (branch.name && branch.state == BRANCH_RUNNING && !inputs->force.value)
        return fail(workspace->error, STATUS_FAILED, "'%s' is still running; dropping it takes force", branch.name);
    update->type = "drop";
    emit_text(&update->entry, branch.name ? "branch" : "ref", branch.name ?: inputs->ref);
    emit_boolean(workspace->result, "ok", true);
    return (!branch.name || locks_release_run(workspace, update, branch.name)) &&
           update_write(workspace, update, context, (struct json){ 0 });
}

static bool run_drop(struct workspace *workspace)
{
    const char *name = workspace->inputs.branch, *ref = workspace->inputs.ref;
    const char *key =
        name ? arena_format(workspace->arena, BRANCH_PREFIX "%s", name) : checkpoint_key(ref ?: "", workspace->arena);
    if (!key)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "give a branch, or a checkpoint's ref");
    DESCRIPTOR_AUTO int lock = name ? branch_hold(workspace, name) : -1;
    if ((name && lock < 0) || !workspace_update(workspace, plan_drop, (void *)key, 0))
        return false;
    if (name)
        branch_release_files(workspace, name);
    return true;
}

WORKSPACE_JOB(checkpoint, OPEN_EXISTING)
WORKSPACE_JOB(rollback, OPEN_EXISTING)
WORKSPACE_JOB(merge, OPEN_EXISTING)
WORKSPACE_JOB(drop, OPEN_EXISTING)

const struct actor_method workspace_history_jobs[] = {
    { "workspace.checkpoint", job_checkpoint },
    { "workspace.rollback", job_rollback },
    { "workspace.merge", job_merge },
    { "workspace.drop", job_drop },
    { 0 },
};
