/* The part of the method table that is about workspaces. The actor does the work; the broker says who is asking. */
#include <inttypes.h>

#include "broker/actors.h"
#include "broker/methods/rows.h"
#include "broker/methods/services.h"
#include "broker/nodes/nodes.h"
#include "broker/render.h"
#include "workspace/workspace_actor.h"

enum {
    /* An actor's link takes a minute's silence for a failure. */
    ACTOR_PATIENCE_MS = 30000,
};

/* A name can be used again, and so can a session's id. The serial tells such agents apart. */
static void emit_identity(struct call *call, const struct room *room, const struct member *member, struct buffer *out)
{
    emit_string(out, "sessionId", room->id);
    emit_string(out, "agent", member->name);
    emit_text(out, "serial", arena_format(&call->arena, "%" PRIu64 ".%" PRIu64, member->serial, member->joined_ms));
}

/* It may read what its sandbox was given. Its changes there go through its branch, so it may not write. */
static void emit_spawn_grant(struct json use, struct buffer *out)
{
    struct json path = scan_get(use, "path");
    if (use.kind)
        buffer_format(out, ",\"grants\":[{\"workspace\":%.*s,\"read\":[%.*s]}]", SLICE_ARGS(scan_get(use, "name").text),
                      SLICE_ARGS(path.kind ? path.text : SLICE("\"/\"")));
}

/*
 * The one place that turns a member into rights. An agent has what workspace.grant has stored for its identity, and
 * each {workspace, read: [PATH...], write: [PATH...]} in a list `grants` here. Any grant brings its own three areas.
 */
static void emit_caller(struct call *call, struct buffer *out)
{
    const struct peer *peer = call->peer;
    emit_open(out, "caller", '{');
    if (peer->credential == CREDENTIAL_AGENT) {
        emit_identity(call, peer->room, peer->seat->member, out);
        emit_spawn_grant(member_workspace(peer->seat->member, &call->arena), out);
        emit_raw(out, "services", member_services(peer->seat->member, &call->arena).text);
    }
    emit_close(out, '}');
}

/* The client's parameters lie a level down, where they cannot pass for the broker's. */
static void open_job(struct call *call, struct buffer *job)
{
    struct json params = call->envelope->params;
    emit_open(job, NULL, '{');
    emit_caller(call, job);
    emit_raw(job, "params", params.kind == KIND_OBJECT ? params.text : SLICE("{}"));
}

static bool forward(struct call *call, struct buffer *job)
{
    emit_close(job, '}');
    return actor_forward(call, WORKSPACE_ACTOR, call->method->name.data, buffer_slice(job), JOB_PATIENCE_MS);
}

/* A node's calls name paths on its own machine, so they go back to it. NULL for an actor that has been detached. */
static const char *actor_for(struct call *call)
{
    const struct machine *machine = machine_of_peer(call->peer);
    if (machine && machine->id & NODE_ATTACHED)
        return machine->actor->entry.key.data;
    bool is_attached = call->broker->nodes->machines.count == 1;
    TABLE_EACH (struct actor, actor, &call->broker->actors)
        is_attached |= actor->connection_id == call->peer->connection_id;
    return is_attached ? WORKSPACE_ACTOR : NULL;
}

/*
 * An actor is told `timed_out` while the job goes on, and the same call again waits for that same job. Such a job
 * belongs to no session, so its whole text stands in that place to find it by.
 */
static bool forward_in_turns(struct call *call, struct buffer *text)
{
    const char *method = call->method->name.data;
    const char *kind = actor_for(call);
    struct job *job = NULL;
    if (!kind)
        return fail(call->error, STATUS_UNAVAILABLE, "this actor is not attached");
    if (call->is_overdue)
        return fail(call->error, STATUS_TIMED_OUT, "%s is still at work; call again to wait for it", method);
    emit_text(text, "method", method);
    emit_close(text, '}');
    TABLE_EACH (struct job, other, &call->broker->jobs)
        if (slice_equals(other->session_id, buffer_slice(text)) && tenant_is(&other->tenant, &call->peer->tenant))
            job = other;
    if (!job && (job = actor_post(call->broker, &call->peer->tenant, kind, method, buffer_slice(text), call->error)))
        job->session_id = slice_copy(buffer_slice(text));
    return job && call_wait(call, &job->callers, ACTOR_PATIENCE_MS);
}

static bool handle_job(struct call *call)
{
    BUFFER_AUTO struct buffer job = { 0 };
    open_job(call, &job);
    return call->peer->credential == CREDENTIAL_ACTOR ? forward_in_turns(call, &job) : forward(call, &job);
}

static bool handle_grant(struct call *call)
{
    BUFFER_AUTO struct buffer job = { 0 };
    /* Taking a grant away needs only the name, so that it works for an agent that has gone. */
    bool revokes = scan_is_true(envelope_parameter(call->envelope, SLICE("revoke")));
    struct member gone = { .name = call->args.name };
    const struct member *member = revokes ? &gone : member_require(call->session, gone.name, call->error);
    if (!member)
        return false;
    open_job(call, &job);
    emit_open(&job, "grantee", '{');
    emit_identity(call, call->room, member, &job);
    emit_close(&job, '}');
    return forward(call, &job);
}

enum {
    GRANTEE = WORKER | ACTOR,
    OWNER = KEY | ACTOR,
    LOOKS = METHOD_GLOBAL,
    EDITS = METHOD_GLOBAL | METHOD_WRITES,
};

/* clang-format off */
#define JOB(name, callers, flags) ROW("workspace." name, handle_job, callers, flags)

const struct method workspace_methods[] = {
    JOB("read", GRANTEE, LOOKS),
    JOB("stat", GRANTEE, LOOKS),
    JOB("list", GRANTEE, LOOKS),
    JOB("query", GRANTEE, LOOKS),
    JOB("diff", GRANTEE, LOOKS),
    JOB("watch", GRANTEE, LOOKS),
    JOB("inspect", GRANTEE, LOOKS),
    JOB("write", GRANTEE, EDITS),
    JOB("append", GRANTEE, EDITS),
    JOB("mkdir", GRANTEE, EDITS),
    JOB("remove", GRANTEE, EDITS),
    JOB("move", GRANTEE, EDITS),
    JOB("transaction", GRANTEE, EDITS),
    JOB("checkpoint", GRANTEE, EDITS),
    JOB("rollback", GRANTEE, EDITS),
    JOB("log", GRANTEE, EDITS),
    JOB("lock", GRANTEE, EDITS),
    JOB("renew", GRANTEE, EDITS),
    JOB("unlock", GRANTEE, EDITS),

    JOB("names", OWNER, LOOKS),
    JOB("create", OWNER, EDITS),
    JOB("delete", OWNER, EDITS),
    JOB("import", OWNER, EDITS),
    JOB("export", OWNER, LOOKS),
    JOB("bind", OWNER, EDITS),
    JOB("merge", OWNER, EDITS),
    JOB("drop", OWNER, EDITS),
    JOB("gc", OWNER, EDITS),
    ROW("workspace.grant", handle_grant, KEY, WRITES, NEED(STRING("agent", name))),

    JOB("begin", OWNER, EDITS),
    JOB("save", OWNER, EDITS),
    JOB("finish", OWNER, EDITS),
    JOB("publish", OWNER, EDITS),
    JOB("pull", OWNER, EDITS),
    JOB("pulled", OWNER, EDITS),
    { 0 },
};
/* clang-format on */
