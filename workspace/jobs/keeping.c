/* Workspaces as wholes: create, names, inspect, grant and delete. */
#include "workspace/jobs/jobs.h"

static bool run_inspect(struct workspace *workspace)
{
    const struct head *head = &workspace->head;
    struct buffer *out = workspace->result;
    struct json checkpoints, branches;
    uint64_t count;
    emit_text(out, "workspace", workspace->name);
    emit_number(out, "seq", head->seq);
    if (workspace->access.agent) {
        paths_emit(out, "read", workspace->access.readable);
        paths_emit(out, "write", workspace->access.writable);
        return true;
    }
    if (!changes_count(&workspace->objects, NO_ITEM, head->tree, UINT64_MAX, &count) ||
        !workspace_get_all(workspace, CHECKPOINT_PREFIX, &checkpoints) ||
        !workspace_get_all(workspace, BRANCH_PREFIX, &branches))
        return false;
    tree_emit(out, "tree", head->tree);
    emit_number(out, "files", count);
    emit_number(out, "checkpoints", scan_count(checkpoints));
    emit_number(out, "branches", scan_count(branches));
    emit_raw(out, "origin", head->origin.text);
    return true;
}

static bool run_create(struct workspace *workspace)
{
    emit_text(workspace->result, "workspace", workspace->name);
    emit_number(workspace->result, "seq", workspace->head.seq);
    return true;
}

static bool run_names(struct workspace *workspace)
{
    struct json entries;
    if (!state_list(workspace->job, REGISTRY_SPACE, NO_SLICE, &entries))
        return false;
    emit_open(workspace->result, "workspaces", '[');
    SCAN_EACH (entry, entries) {
        struct json created = scan_get(scan_get(entry.value, "value"), "createdAt");
        if (!created.kind)
            continue;
        emit_open(workspace->result, NULL, '{');
        emit_raw(workspace->result, "workspace", scan_get(entry.value, "key").text);
        emit_raw(workspace->result, "createdAt", created.text);
        emit_close(workspace->result, '}');
    }
    emit_close(workspace->result, ']');
    return true;
}

static bool emit_grant(struct workspace *workspace, struct json grantee, struct buffer *out)
{
    static const char *const roots[] = { "stateRoot", "artifactRoot", "taskInboxRoot" };
    struct words readable = { 0 }, writable = { 0 };
    buffer_append(out, slice_head(grantee.text, grantee.text.size - 1));
    for (size_t index = 0; index < COUNT_OF(roots); index++) {
        struct json root = scan_get(scan_get(workspace->job->params, "params"), roots[index]);
        const char *path;
        if (!workspace_path(workspace, root, roots[index], &path))
            return false;
        if (root.kind == KIND_STRING)
            path_emit(out, roots[index], path);
    }
    if (!paths_read(workspace->inputs.read, "read", &readable, workspace->arena, workspace->error) ||
        !paths_read(workspace->inputs.write, "write", &writable, workspace->arena, workspace->error))
        return false;
    paths_emit(out, "read", readable);
    paths_emit(out, "write", writable);
    return true;
}

static bool plan_grant(struct workspace *workspace, struct update *update, void *context)
{
    struct json grantee = scan_get(workspace->job->params, "grantee");
    BUFFER_AUTO struct buffer record = { 0 };
    bool revokes = workspace->inputs.revoke.value;
    update->type = revokes ? "revoke" : "grant";
    emit_raw(&update->entry, "agent", scan_get(grantee, "agent").text);
    emit_boolean(workspace->result, "ok", true);
    return emit_grant(workspace, grantee, &record) &&
           update_write(workspace, update, access_key(grantee, workspace->arena),
                        revokes ? (struct json){ 0 } : workspace_keep(workspace, &record, '}'));
}

static bool run_grant(struct workspace *workspace)
{
    return workspace_update(workspace, plan_grant, NULL, 0);
}

static bool run_delete(struct workspace *workspace)
{
    struct json branches;
    if (!workspace_get_all(workspace, BRANCH_PREFIX, &branches))
        return false;
    SCAN_EACH (entry, branches) {
        struct branch branch;
        if (!branch_parse(workspace, entry.value, &branch))
            return false;
        if (branch.state == BRANCH_RUNNING && !workspace->inputs.force.value)
            return fail(workspace->error, STATUS_LOCKED, "'%s' is running in it; deleting it takes force", branch.name);
    }
    emit_boolean(workspace->result, "ok", true);
    return workspace_delete(workspace, workspace->name, false);
}

WORKSPACE_JOB(create, OPEN_OR_CREATE)
WORKSPACE_JOB(names, OPEN_NOTHING)
WORKSPACE_JOB(inspect, OPEN_EXISTING)
WORKSPACE_JOB(grant, OPEN_EXISTING)
WORKSPACE_JOB(delete, OPEN_ALONE)

const struct actor_method workspace_keeping_jobs[] = {
    { "workspace.create", job_create }, { "workspace.names", job_names },   { "workspace.inspect", job_inspect },
    { "workspace.grant", job_grant },   { "workspace.delete", job_delete }, { 0 },
};
