/* save and finish: a run's files go onto its branch, and from there into the workspace. Both are safe to repeat. */
#include <fcntl.h>

#include "common/file.h"
#include "common/transfer.h"
#include "workspace/jobs/jobs.h"
#include "workspace/state/locks.h"
#include "workspace/store/draft.h"
#include "workspace/sync/capture.h"

static bool capture_transfer(struct workspace *workspace, const struct capture *capture, struct branch *branch)
{
    const struct inputs *inputs = &workspace->inputs;
    DRAFT_AUTO struct draft draft = DRAFT_OF(capture->objects, inputs->partial.value ? branch->tree : empty_directory);
    struct words removed = { 0 };
    if (!paths_read(inputs->removed, "removed", &removed, workspace->arena, workspace->error))
        return false;
    for (size_t index = 0; index < removed.count; index++)
        if (!draft_put(&draft, removed.items[index], NO_ITEM))
            return false;
    DESCRIPTOR_AUTO int file = transfer_open(workspace->job, inputs->transfer_id, O_RDONLY, workspace->error);
    return file >= 0 && draft_get(&draft, "", &branch->tree) && capture_tar(capture, file, &branch->tree);
}

static bool capture_files(struct workspace *workspace, const struct capture *capture, struct branch *branch)
{
    const struct inputs *inputs = &workspace->inputs;
    const char *directory;
    if (inputs->transfer_id)
        return capture_transfer(workspace, capture, branch);
    return inputs_host_path(capture->is_overlay ? inputs->upper : inputs->directory,
                            capture->is_overlay ? "upper" : "directory", &directory, workspace->arena,
                            workspace->error) &&
           capture_directory(capture, directory, capture->is_overlay ? branch->start : branch->tree, &branch->tree);
}

static bool plan_save(struct workspace *workspace, struct update *update, void *context)
{
    const struct branch *branch = context;
    update->type = "save";
    path_emit(&update->entry, "path", branch->path);
    return branch_write(workspace, update, branch);
}

bool run_capture(struct workspace *workspace, struct branch *branch)
{
    const struct inputs *inputs = &workspace->inputs;
    struct capture capture = { &workspace->objects,
                               &workspace->report,
                               branch->path,
                               .has_git = branch->has_git,
                               .is_sandbox = true,
                               .is_overlay = inputs->upper.kind,
                               .fingerprints = branch_fingerprints(workspace, branch->name) };
    int sources = !!inputs->upper.kind + !!inputs->directory.kind + !!inputs->transfer_id;
    if (sources != 1)
        return !sources || fail(workspace->error, STATUS_INVALID_PARAMS, "give one of upper, directory and transferId");
    if (!run_read_injected(workspace, branch->injected, &capture.excluded) ||
        !run_read_injected(workspace, inputs->injected, &capture.excluded))
        return false;
    if (branch->has_git)
        words_add(&capture.excluded, ".git", workspace->arena);
    if (!capture_files(workspace, &capture, branch) ||
        !item_restore(capture.objects, &branch->tree, capture.excluded, branch->base))
        return false;
    BUFFER_AUTO struct buffer saved = { 0 };
    emit_open(&saved, NULL, '{');
    report_emit(&workspace->report, &saved);
    branch->saved = workspace_keep(workspace, &saved, '}');
    branch->outcome = (struct json){ 0 };
    return objects_flush(&workspace->objects) && workspace_update(workspace, plan_save, branch, 0);
}

static bool run_save(struct workspace *workspace)
{
    const struct inputs *inputs = &workspace->inputs;
    struct branch branch;
    if (!inputs->upper.kind && !inputs->directory.kind && !inputs->transfer_id)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "give one of upper, directory and transferId");
    DESCRIPTOR_AUTO int lock = branch_hold(workspace, inputs->branch);
    return lock >= 0 && branch_require(workspace, inputs->branch, &branch) &&
           (branch.state != BRANCH_RUNNING || run_capture(workspace, &branch)) && branch_report(workspace, &branch);
}

static bool plan_finish(struct workspace *workspace, struct update *update, void *context)
{
    struct branch branch = *(const struct branch *)context;
    bool is_merged = false, merges = number_or(workspace->inputs.merge, true) || item_equals(branch.tree, branch.base);
    branch.outcome = (struct json){ SLICE("{\"merged\":false}"), KIND_OBJECT };
    if (!branch_choose_resolution(workspace, &branch) ||
        (merges && !branch_merge(workspace, update, &branch, &is_merged)))
        return false;
    update->type = is_merged ? "merge" : merges ? "conflict" : "finish";
    branch.state = is_merged ? BRANCH_MERGED : BRANCH_UNMERGED;
    return (!is_merged ||
            checkpoint_add(workspace, update, update->tree, run_label(workspace, &branch, "after"), true, NULL)) &&
           locks_release_run(workspace, update, branch.name) && branch_write(workspace, update, &branch) &&
           branch_report(workspace, &branch);
}

static bool run_finish(struct workspace *workspace)
{
    const struct inputs *inputs = &workspace->inputs;
    struct branch branch;
    DESCRIPTOR_AUTO int lock = branch_hold(workspace, inputs->branch);
    if (lock < 0 || !branch_require(workspace, inputs->branch, &branch))
        return false;
    if (branch.state != BRANCH_RUNNING)
        branch_report(workspace, &branch);
    else if (!run_capture(workspace, &branch) ||
             !workspace_update(workspace, plan_finish, &branch, number_or(inputs->wait, MERGE_WAIT_MS)))
        return false;
    branch_release_files(workspace, branch.name);
    return true;
}

WORKSPACE_JOB(save, OPEN_EXISTING)
WORKSPACE_JOB(finish, OPEN_EXISTING)

const struct actor_method workspace_save_jobs[] = {
    { "workspace.save", job_save },
    { "workspace.finish", job_finish },
    { 0 },
};
