/* begin: a run gets its branch, and its files in one of three forms. Safe to repeat. */
#include <stdio.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/jobs/jobs.h"
#include "workspace/state/locks.h"
#include "workspace/sync/checkout.h"
#include "workspace/sync/layers.h"

enum {
    INJECTED_SIZE_MAX = 64 * 1024,
};

const char *run_label(struct workspace *workspace, const struct branch *branch, const char *when)
{
    return arena_format(workspace->arena, "sandbox:%s:%s", branch->name, when);
}

bool run_read_injected(struct workspace *workspace, struct json list, struct words *paths)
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
           branch_choose_resolution(workspace, branch) && run_read_injected(workspace, inputs->injected, &injected);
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
    struct workspace *workspace = delivery->workspace;
    /* A sandbox that takes over a run needs what the one before it saved, and git should show that as changed. */
    emit_open(workspace->result, "saved", '{');
    if (!run_hand_over(workspace, delivery->branch->start, delivery->branch->tree))
        return false;
    emit_close(workspace->result, '}');
    return result_transfer(workspace, "transferId", write_tar, delivery);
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
        !run_read_injected(workspace, branch.injected, &delivery.injected) || !deliverers[form](&delivery))
        return false;
    branch_emit(&branch, workspace->result);
    report_emit(&workspace->report, workspace->result);
    return true;
}

WORKSPACE_JOB(begin, OPEN_EXISTING)

const struct actor_method workspace_begin_jobs[] = { { "workspace.begin", job_begin }, { 0 } };
