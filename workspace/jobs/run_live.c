/*
 * For a run that goes on: publish, and pull. A pull takes two steps, since the run's base may move only once its
 * sandbox really has the others' changes; otherwise the next merge would undo them.
 */
#include "common/file.h"
#include "workspace/jobs/jobs.h"
#include "workspace/store/draft.h"
#include "workspace/store/merge.h"
#include "workspace/sync/checkout.h"

/* The whole workspace, with the branch's directory as the branch has it. */
static bool branch_snapshot(struct workspace *workspace, const struct branch *branch, struct item *tree)
{
    return branch_graft(workspace, branch, branch->tree, tree) &&
           (private_covers(branch->path) || private_copy(workspace, workspace->head.tree, tree));
}

static bool add_snapshot(struct workspace *workspace, struct update *update, const struct branch *branch,
                         const char *label)
{
    struct item tree;
    struct json record;
    if (!branch_snapshot(workspace, branch, &tree) || !checkpoint_add(workspace, update, tree, label, false, &record))
        return false;
    emit_raw(workspace->result, "checkpoint", record.text);
    return true;
}

static bool serve_running(struct workspace *workspace, update_planner *plan)
{
    struct branch branch;
    DESCRIPTOR_AUTO int lock = branch_hold(workspace, workspace->inputs.branch);
    if (lock < 0 || !branch_require(workspace, workspace->inputs.branch, &branch))
        return false;
    if (branch.state != BRANCH_RUNNING)
        return fail(workspace->error, STATUS_FAILED, "the run '%s' has finished", branch.name);
    return run_capture(workspace, &branch) &&
           workspace_update(workspace, plan, &branch, number_or(workspace->inputs.wait, MERGE_WAIT_MS));
}

static bool plan_publish(struct workspace *workspace, struct update *update, void *context)
{
    const struct branch *saved = context;
    struct branch branch = *saved;
    bool is_merged;
    update->type = "publish";
    branch.outcome = (struct json){ 0 };
    if (!add_snapshot(workspace, update, &branch, workspace->inputs.label ?: branch.name) ||
        !branch_choose_resolution(workspace, &branch) ||
        (workspace->inputs.merge.value && !branch_merge(workspace, update, &branch, &is_merged)))
        return false;
    branch.resolution = saved->resolution;
    return branch_write(workspace, update, &branch) && branch_report(workspace, &branch);
}

static bool run_publish(struct workspace *workspace)
{
    return serve_running(workspace, plan_publish);
}

static bool merge_offer(struct merge *merge, const struct branch *branch, size_t resolution, struct item *merged)
{
    merge->prefers_theirs = resolution != RESOLVE_WORKSPACE;
    return merge_trees(merge, branch->path, (struct merge_sides){ branch->base, branch->offer, branch->tree }, merged);
}

static const char *offer_name(struct workspace *workspace, const struct branch *branch, size_t resolution)
{
    return arena_format(workspace->arena, "%s-%s", id_text(&branch->offer.id, workspace->arena),
                        resolution_names[resolution]);
}

struct incoming {
    struct checkout checkout;
    struct buffer removed;
};

static bool write_changes(void *context, int descriptor)
{
    struct incoming *incoming = context;
    return checkout_tar(&incoming->checkout, descriptor, &incoming->removed);
}

static bool write_removals(void *context, int descriptor)
{
    struct incoming *incoming = context;
    return descriptor_write_all(descriptor, buffer_slice(&incoming->removed)) ||
           fail_errno(incoming->checkout.objects->error, "cannot write the transfer");
}

/* What was injected stays as it is in the sandbox. */
static bool spare_injected(struct workspace *workspace, const struct branch *branch, struct item *merged)
{
    struct words paths = { 0 };
    return paths_read(branch->injected, "injected", &paths, workspace->arena, workspace->error) &&
           item_restore(&workspace->objects, merged, paths, branch->tree);
}

bool run_hand_over(struct workspace *workspace, struct item before, struct item after)
{
    uint64_t count;
    if (!changes_count(&workspace->objects, before, after, UINT64_MAX, &count))
        return false;
    struct incoming incoming = { { &workspace->objects, &workspace->report, before, after } };
    emit_number(workspace->result, "changes", count);
    bool handed =
        !count ||
        (result_transfer(workspace, "transferId", write_changes, &incoming) &&
         (!incoming.removed.size || result_transfer(workspace, "removedTransferId", write_removals, &incoming)));
    buffer_fini(&incoming.removed);
    return handed;
}

static bool plan_pull(struct workspace *workspace, struct update *update, void *context)
{
    struct branch branch = *(const struct branch *)context, asked = { 0 };
    MERGE_AUTO struct merge merge = { &workspace->objects };
    struct item merged;
    if (!branch_choose_resolution(workspace, &asked))
        return false;
    if (asked.resolution == RESOLVE_KEEP_BOTH)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "a pull's resolution must be fail, workspace or sandbox");
    if (!private_view(workspace, update->tree, branch.path, &branch.offer) ||
        !merge_offer(&merge, &branch, asked.resolution, &merged))
        return false;
    conflicts_emit(&asked, &merge.conflicts, NULL, workspace->result);
    if (merge.conflicts.size && asked.resolution == RESOLVE_FAIL)
        return true;
    update->type = "pull";
    path_emit(&update->entry, "path", branch.path);
    emit_text(workspace->result, "offer", offer_name(workspace, &branch, asked.resolution));
    /* The side that is about to be written over is kept. */
    struct branch loser = branch;
    loser.tree = asked.resolution == RESOLVE_WORKSPACE ? branch.tree : branch.offer;
    return (!merge.conflicts.size || add_snapshot(workspace, update, &loser, "what lost a conflict in a pull")) &&
           branch_write(workspace, update, &branch) && spare_injected(workspace, &branch, &merged) &&
           run_hand_over(workspace, branch.tree, merged);
}

static bool run_pull(struct workspace *workspace)
{
    return serve_running(workspace, plan_pull);
}

static bool plan_pulled(struct workspace *workspace, struct update *update, void *context)
{
    struct branch branch = *(const struct branch *)context;
    MERGE_AUTO struct merge merge = { &workspace->objects };
    const char *offer = workspace->inputs.offer ?: "";
    size_t resolution = RESOLVE_FAIL;
    while (resolution < RESOLVE_KEEP_BOTH && strcmp(offer, offer_name(workspace, &branch, resolution)) != 0)
        resolution++;
    if (resolution == RESOLVE_KEEP_BOTH)
        return fail(workspace->error, STATUS_VERSION_CONFLICT, "that is not the run's latest offer; pull again");
    struct item merged;
    if (!merge_offer(&merge, &branch, resolution, &merged))
        return false;
    branch.tree = merged;
    branch.base = branch.offer;
    update->type = "pulled";
    path_emit(&update->entry, "path", branch.path);
    branch_emit(&branch, workspace->result);
    return branch_write(workspace, update, &branch);
}

static bool run_pulled(struct workspace *workspace)
{
    return serve_running(workspace, plan_pulled);
}

WORKSPACE_JOB(publish, OPEN_EXISTING)
WORKSPACE_JOB(pull, OPEN_EXISTING)
WORKSPACE_JOB(pulled, OPEN_EXISTING)

const struct actor_method workspace_live_jobs[] = {
    { "workspace.publish", job_publish },
    { "workspace.pull", job_pull },
    { "workspace.pulled", job_pulled },
    { 0 },
};
