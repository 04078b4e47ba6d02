/* import and export. An import is a branch off the last import, so it merges with what agents have done since. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "common/file.h"
#include "common/spelling.h"
#include "common/transfer.h"
#include "workspace/exchange/db9_workspace.h"
#include "workspace/exchange/project.h"
#include "workspace/exchange/sandbank_store.h"
#include "workspace/jobs/jobs.h"
#include "workspace/sync/checkout.h"
#include "workspace/sync/host.h"

enum {
    STORE_FILE_SIZE_MAX = 128 << 20,
};

static bool check_same_host(struct workspace *workspace)
{
    const char *host = workspace->inputs.host;
    return !host || strcmp(host, host_identity(workspace->arena)) == 0 ||
           fail(workspace->error, STATUS_UNSUPPORTED,
                "the broker is on another machine or in another container, where that path means something else; "
                "run this command there, or move the files as a tar file");
}

static bool read_host_path(struct workspace *workspace, struct json string, const char *what, const char **path)
{
    return check_same_host(workspace) && inputs_host_path(string, what, path, workspace->arena, workspace->error);
}

static void emit_spelled_if(struct buffer *out, const char *key, const char *text)
{
    if (text)
        emit_spelled(out, key, slice_of(text));
}

static struct json origin_of(struct workspace *workspace, const struct project *project)
{
    BUFFER_AUTO struct buffer origin = { 0 };
    emit_open(&origin, NULL, '{');
    emit_spelled_if(&origin, "directory", project->directory);
    emit_spelled_if(&origin, "repository", project->repository);
    emit_spelled_if(&origin, "prefix", project->prefix);
    emit_spelled_if(&origin, "commit", project->commit);
    tree_emit(&origin, "tree", project->tree);
    tree_emit(&origin, "kept", project->kept);
    return workspace_keep(workspace, &origin, '}');
}

static struct project project_of(struct json origin, struct arena *arena)
{
    return (struct project){ spelling_read(scan_get(origin, "directory"), arena).data,
                             tree_of(origin, "tree"),
                             spelling_read(scan_get(origin, "repository"), arena).data,
                             spelling_read(scan_get(origin, "prefix"), arena).data,
                             spelling_read(scan_get(origin, "commit"), arena).data,
                             tree_of(origin, "kept") };
}

static bool plan_import(struct workspace *workspace, struct update *update, void *context)
{
    struct branch branch = *(const struct branch *)context;
    struct item earlier = tree_of(workspace->head.origin, "tree");
    bool is_merged;
    branch.name = arena_format(workspace->arena, "import-%" PRIu64, update->now.version);
    branch.base = branch.origin.kind && earlier.mode ? earlier : empty_directory;
    if (!branch_merge(workspace, update, &branch, &is_merged))
        return false;
    update->type = is_merged ? "import" : "conflict";
    branch.state = is_merged ? BRANCH_MERGED : BRANCH_UNMERGED;
    emit_raw(workspace->result, "origin", branch.origin.text);
    return branch_report(workspace, &branch) &&
           ((is_merged && !branch.replaced.mode) || branch_write(workspace, update, &branch));
}

static bool merge_import(struct workspace *workspace, struct item tree, struct json origin)
{
    struct branch branch = { .path = "", .holder = "", .tree = tree, .origin = origin };
    report_emit(&workspace->report, workspace->result);
    return branch_choose_resolution(workspace, &branch) && objects_flush(&workspace->objects) &&
           workspace_update(workspace, plan_import, &branch, number_or(workspace->inputs.wait, MERGE_WAIT_MS));
}

static struct capture capture_for(struct workspace *workspace)
{
    return (struct capture){ &workspace->objects, &workspace->report, "",
                             .fingerprints = arena_format(workspace->arena, "%s/import.seen", workspace->home) };
}

static bool open_target(struct workspace *workspace)
{
    return workspace_open(workspace, workspace->inputs.workspace, OPEN_OR_CREATE);
}

static bool import_directory(struct workspace *workspace)
{
    char real[PATH_MAX], data_dir[PATH_MAX];
    struct project project = { 0 };
    struct stat status;
    if (!read_host_path(workspace, workspace->inputs.directory, "directory", &project.directory))
        return false;
    if (!realpath(project.directory, real) || stat(real, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail(workspace->error, STATUS_NOT_FOUND, "there is no directory %s on the broker's machine",
                    project.directory);
    if (realpath(workspace->job->data_dir, data_dir) && path_is_within(real, data_dir))
        return fail(workspace->error, STATUS_INVALID_PARAMS, "%.300s is in Shoal's own data directory", real);
    if (!open_target(workspace))
        return false;
    project = (struct project){ real, tree_of(workspace->head.origin, "tree") };
    if (!project_read(&project, capture_for(workspace), workspace->job->data_dir, workspace->arena))
        return false;
    emit_number(workspace->result, "ignored", project.ignored_count);
    return merge_import(workspace, project.tree, origin_of(workspace, &project));
}

static bool import_tar(struct workspace *workspace, int file)
{
    struct project project = { .tree = empty_directory };
    if (!open_target(workspace))
        return false;
    struct capture capture = capture_for(workspace);
    return capture_tar(&capture, file, &project.tree) &&
           merge_import(workspace, project.tree, origin_of(workspace, &project));
}

static bool plan_old_checkpoint(struct workspace *workspace, struct update *update, void *context)
{
    const struct sandbank_checkpoint *checkpoint = context;
    update->type = "checkpoint";
    return checkpoint_add(workspace, update, checkpoint->tree, checkpoint->label, false, NULL);
}

static bool merge_from_sandbank(struct workspace *workspace, struct item tree, const struct buffer *checkpoints,
                                struct json origin)
{
    size_t count = BUFFER_COUNT(checkpoints, struct sandbank_checkpoint);
    for (size_t index = 0; index < count; index++)
        if (!workspace_update(workspace, plan_old_checkpoint,
                              &BUFFER_ITEMS(checkpoints, struct sandbank_checkpoint)[index], 0))
            return false;
    emit_number(workspace->result, "checkpoints", count);
    return merge_import(workspace, tree, origin);
}

/* A workspace that came from a directory keeps that as its origin, which an export to a git branch needs. */
static bool import_service(struct workspace *workspace)
{
    BUFFER_AUTO struct buffer checkpoints = { 0 };
    struct fs9 fs9 = { workspace, workspace->inputs.service };
    struct project project = { 0 };
    if (!fs9_open(&fs9) || !open_target(workspace))
        return false;
    struct capture capture = capture_for(workspace);
    bool has_directory = scan_get(workspace->head.origin, "directory").kind;
    return db9_workspace_read(&fs9, &capture, &project.tree, &checkpoints) &&
           merge_from_sandbank(workspace, project.tree, &checkpoints,
                               has_directory ? (struct json){ 0 } : origin_of(workspace, &project));
}

static bool import_store(struct workspace *workspace, int file)
{
    BUFFER_AUTO struct buffer text = { 0 }, checkpoints = { 0 };
    if (!descriptor_read_all(file, STORE_FILE_SIZE_MAX, &text, workspace->error))
        return fail_within(workspace->error, "the store file");
    if (!open_target(workspace))
        return false;
    struct capture capture = capture_for(workspace);
    struct item tree;
    return sandbank_store_read(&capture, buffer_slice(&text), &tree, &checkpoints, workspace->arena) &&
           merge_from_sandbank(workspace, tree, &checkpoints, (struct json){ 0 });
}

static bool run_import(struct workspace *workspace)
{
    const struct inputs *inputs = &workspace->inputs;
    size_t is_store;
    if (inputs->service)
        return import_service(workspace);
    if (!inputs->transfer_id)
        return import_directory(workspace);
    if (!inputs_choose(inputs->as, "as", (const char *const[]){ "tar", "sandbank", NULL }, &is_store, workspace->error))
        return false;
    DESCRIPTOR_AUTO int file = transfer_open(workspace->job, inputs->transfer_id, O_RDONLY, workspace->error);
    transfer_remove(workspace->job, inputs->transfer_id);
    return file >= 0 && (is_store ? import_store : import_tar)(workspace, file);
}

static enum walk_step notice_private(void *report, const struct change *change)
{
    if (!private_covers(change->path))
        return WALK_ENTER;
    report_notice(report, change->path,
                  "left out, since the path is private to agents; an export to a directory has it");
    return WALK_SKIP;
}

static bool export_branch(struct workspace *workspace, struct item root)
{
    const struct inputs *inputs = &workspace->inputs;
    struct project project = project_of(workspace->head.origin, workspace->arena);
    struct git_export export = {
        &workspace->objects, &workspace->report, .branch = inputs->git_branch,
        .message = inputs->message ?: arena_format(workspace->arena, "Add the work in workspace %s", workspace->name),
        .replaces = inputs->force.value
    };
    if (!project.repository)
        return fail(workspace->error, STATUS_FAILED,
                    "workspace '%s' was not imported from a git repository; export it to a directory", workspace->name);
    if (inputs->repository.kind && !read_host_path(workspace, inputs->repository, "repository", &project.repository))
        return false;
    if (inputs->dry_run.value)
        return project_check_export(&project, &export);
    if (!private_view(workspace, root, "", &export.tree) ||
        !changes_walk(&(struct walk){ &workspace->objects, notice_private, &workspace->report },
                      (struct change){ "", export.tree, root }) ||
        !project_export(&project, &export))
        return false;
    emit_text(workspace->result, "gitBranch", export.branch);
    emit_text(workspace->result, "commit", id_text(&export.commit, workspace->arena));
    emit_spelled_if(workspace->result, "parent", project.commit);
    emit_spelled_if(workspace->result, "repository", project.repository);
    return true;
}

static bool write_tar(void *checkout, int descriptor)
{
    return checkout_tar(checkout, descriptor, NULL);
}

static bool export_files(struct workspace *workspace, struct item root)
{
    const struct inputs *inputs = &workspace->inputs;
    struct checkout checkout = { &workspace->objects, &workspace->report };
    const char *path, *directory;
    if (!workspace_path(workspace, inputs->path, "path", &path) ||
        !item_at(checkout.objects, root, path, &checkout.after))
        return false;
    if (!item_is_directory(checkout.after))
        return fail(workspace->error, STATUS_NOT_FOUND, "there is no directory /%.400s", path);
    if (slice_is(slice_of(inputs->as), "tar"))
        return result_transfer(workspace, "transferId", write_tar, &checkout);
    if (!read_host_path(workspace, inputs->directory, "directory", &directory))
        return false;
    if (directory_has_content(directory))
        return fail(workspace->error, STATUS_ALREADY_EXISTS, "%s is not empty, and an export replaces nothing",
                    directory);
    return directory_make_shared(directory, workspace->error) && checkout_directory(&checkout, directory);
}

static bool export_service(struct workspace *workspace, struct item root)
{
    struct fs9 fs9 = { workspace, workspace->inputs.service };
    if (workspace->inputs.git_branch || workspace->inputs.path.kind)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "service goes with neither gitBranch nor path");
    return fs9_open(&fs9) && db9_workspace_write(&fs9, root, workspace->inputs.force.value);
}

static bool run_export(struct workspace *workspace)
{
    struct item root;
    if (workspace->inputs.dry_run.value && !workspace->inputs.git_branch)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "dryRun goes only with gitBranch");
    if (!ref_resolve(workspace, workspace->inputs.ref, &root) ||
        !(workspace->inputs.service      ? export_service
          : workspace->inputs.git_branch ? export_branch
                                         : export_files)(workspace, root))
        return false;
    report_emit(&workspace->report, workspace->result);
    return true;
}

WORKSPACE_JOB(import, OPEN_NOTHING)
WORKSPACE_JOB(export, OPEN_EXISTING)

const struct actor_method workspace_exchange_jobs[] = {
    { "workspace.import", job_import },
    { "workspace.export", job_export },
    { 0 },
};
