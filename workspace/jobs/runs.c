/* A sandbox's use of a workspace: begin, save and finish. Each is safe to repeat. docs/workspaces.md has the contract.
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/file.h"
#include "common/transfer.h"
#include "common/tree.h"
#include "workspace/jobs/jobs.h"
#include "workspace/state/locks.h"
#include "workspace/store/draft.h"
#include "workspace/sync/capture.h"
#include "workspace/sync/checkout.h"
#include "workspace/sync/layers.h"

enum {
    INJECTED_SIZE_MAX = 64 * 1024,
};

static const char *run_label(struct workspace *workspace, const struct branch *branch, const char *when)
{
    return arena_format(workspace->arena, "sandbox:%s:%s", branch->name, when);
}

static bool read_injected(struct workspace *workspace, struct json list, struct words *paths)
{
    if (!paths_read(list, "injected", paths, workspace->arena, workspace->error))
        return false;
    return (!paths_cover(*paths, "") && list.text.size <= INJECTED_SIZE_MAX) ||
           fail(workspace->error, STATUS_INVALID_PARAMS, "injected may have %d bytes, and not the root",
                INJECTED_SIZE_MAX);
}

static bool read_new_branch(struct workspace *workspace, struct branch *branch)
{
    const struct inputs *inputs = &workspace->inputs;
    struct words injected = { 0 };
    *branch =
        (struct branch){ inputs->branch, .holder = inputs->agent ?: "", .has_git = number_or(inputs->git, true),
                         .keeps_missing = !number_or(inputs->delete_missing, true), .injected = inputs->injected };
    return workspace_path(workspace, inputs->path, "path", &branch->path) &&
           inputs_choose(inputs->mode, "mode", mode_names, &branch->mode, workspace->error) &&
           branch_choose_resolution(workspace, branch) && read_injected(workspace, inputs->injected, &injected);
}

/* The base is read under the same lock that makes the branch, and the sandbox gets exactly that. */
static bool plan_begin(struct workspace *workspace, struct update *update, void *context)
{
    struct branch *branch = context;
    struct item root;
    if (!read_new_branch(workspace, branch) || !ref_resolve(workspace, workspace->inputs.ref, &root) ||
        !private_view(workspace, root, branch->path, &branch->start))
        return false;
    branch->base = branch->tree = branch->start;
    update->type = "begin";
    path_emit(&update->entry, "path", branch->path);
    return (branch->mode != MODE_EXCLUSIVE_LOCK ||
            locks_add(workspace, update, (struct lock){ branch->path, "", branch->holder, branch->name })) &&
           checkpoint_add(workspace, update, update->tree, run_label(workspace, branch, "before"), true, NULL) &&
           branch_write(workspace, update, branch);
}

struct delivery {
    struct workspace *workspace;
    const struct branch *branch;
    struct words injected;
    const char *directory;
};

static bool deliver_layers(struct delivery *delivery)
{
    struct workspace *workspace = delivery->workspace;
    const struct branch *branch = delivery->branch;
    struct layers_request request = { &workspace->objects, &workspace->report, branch->name,      branch->path,
                                      branch->start,       branch->has_git,    delivery->injected };
    struct words directories = { 0 };
    if (!layers_acquire(&request, &directories, workspace->arena))
        return false;
    words_emit(directories, "lower", workspace->result);
    return true;
}

/* Writes into `root`, or if there is a descriptor, into a tar file with `root` as a place to build the .git. */
static bool write_out(struct delivery *delivery, const char *root, int descriptor, struct fingerprints *fingerprints)
{
    struct workspace *workspace = delivery->workspace;
    bool has_git = delivery->branch->has_git;
    SANDBOX_GIT_AUTO struct sandbox_git git = { &workspace->objects, .shares_files = descriptor >= 0 };
    struct checkout checkout = { &workspace->objects,     &workspace->report,    NO_ITEM,
                                 delivery->branch->start, has_git ? &git : NULL, fingerprints };
    if (has_git &&
        !(sandbox_git_begin(&git, root, NULL) && sandbox_git_hide(root, delivery->injected, workspace->error)))
        return false;
    return descriptor >= 0 ? checkout_tar(&checkout, descriptor, NULL) : checkout_directory(&checkout, root);
}

/* It is filled beside its place and then renamed, so a repeat that finds it there leaves it to the sandbox. */
static bool deliver_copy(struct delivery *delivery)
{
    struct workspace *workspace = delivery->workspace;
    FINGERPRINTS_AUTO struct fingerprints fingerprints = { 0 };
    const char *draft = arena_format(workspace->arena, "%s.filling", delivery->directory);
    if (directory_has_content(delivery->directory))
        return true;
    if (!tree_remove(draft, workspace->error) || !directory_make(draft, workspace->error) ||
        !write_out(delivery, draft, -1, &fingerprints))
        return false;
    fingerprints_save(&fingerprints, branch_fingerprints(workspace, delivery->branch->name));
    fingerprints_settle();
    return (chmod(draft, 0755) == 0 && rename(draft, delivery->directory) == 0) ||
           fail_errno(workspace->error, "cannot make %s", delivery->directory);
}

static bool write_tar(void *context, int descriptor)
{
    struct delivery *delivery = context;
    const char *scratch = objects_scratch_path(&delivery->workspace->objects, delivery->workspace->arena);
    struct error ignored;
    bool written = write_out(delivery, scratch, descriptor, NULL);
    tree_remove(scratch, &ignored);
    return written;
}

static bool deliver_tar(struct delivery *delivery)
{
    return result_transfer(delivery->workspace, "transferId", write_tar, delivery);
}

static bool open_run(struct workspace *workspace, struct branch *branch, const char *directory)
{
    if (!branch_find(workspace, workspace->inputs.branch, branch))
        return false;
    if (branch->name)
        return branch->state == BRANCH_RUNNING ||
               fail(workspace->error, STATUS_NAME_IN_USE, "the run '%s' has finished", branch->name);
    if (directory && directory_has_content(directory))
        return fail(workspace->error, STATUS_ALREADY_EXISTS, "%s is not empty", directory);
    return workspace_update(workspace, plan_begin, branch, workspace->inputs.wait.value);
}

static bool run_begin(struct workspace *workspace)
{
    static const char *const forms[] = { "overlay", "copy", "tar", NULL };
    static bool (*const deliverers[])(struct delivery * delivery) = { deliver_layers, deliver_copy, deliver_tar };
    const struct inputs *inputs = &workspace->inputs;
    struct branch branch;
    struct delivery delivery = { workspace, &branch };
    size_t form;
    if (!inputs_choose(inputs->as, "as", forms, &form, workspace->error) ||
        (deliverers[form] == deliver_copy &&
         !inputs_host_path(inputs->directory, "directory", &delivery.directory, workspace->arena, workspace->error)))
        return false;
    DESCRIPTOR_AUTO int lock = branch_hold(workspace, inputs->branch);
    if (lock < 0 || !open_run(workspace, &branch, delivery.directory) ||
        !read_injected(workspace, branch.injected, &delivery.injected) || !deliverers[form](&delivery))
        return false;
    branch_emit(&branch, workspace->result);
    report_emit(&workspace->report, workspace->result);
    return true;
}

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
    DESCRIPTOR_AUTO int file = transfer_open(workspace->job->data_dir, inputs->transfer_id, O_RDONLY, workspace->error);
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
    struct capture capture = { &workspace->objects, &workspace->report, branch->path, .is_overlay = inputs->upper.kind,
                               .fingerprints = branch_fingerprints(workspace, branch->name) };
    int sources = !!inputs->upper.kind + !!inputs->directory.kind + !!inputs->transfer_id;
    if (sources != 1)
        return !sources || fail(workspace->error, STATUS_INVALID_PARAMS, "give one of upper, directory and transferId");
    if (!read_injected(workspace, branch->injected, &capture.excluded) ||
        !read_injected(workspace, inputs->injected, &capture.excluded))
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

WORKSPACE_JOB(begin, OPEN_EXISTING)
WORKSPACE_JOB(save, OPEN_EXISTING)
WORKSPACE_JOB(finish, OPEN_EXISTING)

const struct actor_method workspace_run_jobs[] = {
    { "workspace.begin", job_begin },
    { "workspace.save", job_save },
    { "workspace.finish", job_finish },
    { 0 },
};
