/*
 * The part of the method table that is about tools. The harness actor supervises their use. A host of tools is an actor
 * whose methods are those tools, and the API key may be one.
 */
#include "broker/actors.h"
#include "broker/harness.h"
#include "broker/methods/rows.h"
#include "broker/task_actor.h"
#include "session/harness/tools/hosts.h"

enum {
    HOST = KEY | ACTOR,
    HOSTS_MAX = 256,
    /* Above the longest timeout that a task can be given, which is what ends it. */
    TASK_PATIENCE_MS = 8 * 24 * JOB_PATIENCE_MS,
    /* nng numbers its pipes below this. */
    FIRST_SOCKET_ID = INT32_MAX,
};

/* What the kinds of the caller's tenant's hosts start with. */
static struct slice host_prefix(struct call *call)
{
    const struct tenant *tenant = &call->peer->tenant;
    return slice_of(arena_format(&call->arena, "tools%s%s.", tenant_is_operator(tenant) ? "" : "@", tenant->name));
}

static struct slice kind_of_host(struct call *call)
{
    return slice_of(arena_format(&call->arena, "%s%.*s", host_prefix(call).data, SLICE_ARGS(call->args.name)));
}

static bool is_host(struct call *call, const struct actor *actor)
{
    return actor->connection_id && slice_starts_with(actor->entry.key, host_prefix(call));
}

static bool check_vacant(struct call *call, const char *tool)
{
    size_t count = 0;
    TABLE_EACH (struct actor, actor, &call->broker->actors) {
        if (!is_host(call, actor))
            continue;
        if (++count == HOSTS_MAX)
            return fail(call->error, STATUS_LIMIT_REACHED, "%d hosts are attached", HOSTS_MAX);
        SCAN_EACH (entry, ((struct json){ actor->methods, KIND_ARRAY }))
            if (scan_string_is(entry.value, slice_of(tool)))
                return fail(call->error, STATUS_NAME_IN_USE, "the host %s has %s already",
                            actor->entry.key.data + host_prefix(call).size, tool);
    }
    return true;
}

static bool list_names(struct call *call, struct buffer *names)
{
    BUFFER_AUTO struct buffer tools = { 0 };
    if (!host_read_tools(call->envelope->params, &tools, &call->arena, call->error))
        return false;
    emit_open(names, NULL, '[');
    for (size_t index = 0; index < BUFFER_COUNT(&tools, struct tool); index++) {
        const char *name = BUFFER_ITEMS(&tools, struct tool)[index].name;
        if (!check_vacant(call, name))
            return false;
        emit_text(names, NULL, name);
    }
    emit_close(names, ']');
    return tools.size || fail(call->error, STATUS_INVALID_PARAMS, "a host needs at least one tool");
}

static bool handle_host_attach(struct call *call)
{
    static uint32_t socket_count;
    struct peer *peer = call->peer;
    BUFFER_AUTO struct buffer names = { 0 };
    if (!peer->connection_id && !peer->door->is_socket)
        return fail(call->error, STATUS_UNSUPPORTED, "a host lasts as long as its connection: use a WebSocket or nng");
    if (!name_check(call->args.name, "name", call->error))
        return false;
    struct actor *host = actor_get(call->broker, kind_of_host(call));
    if (host->connection_id)
        return fail(call->error, STATUS_NAME_IN_USE, "a host of that name is attached already");
    if (!list_names(call, &names))
        return false;
    host->connection_id = peer->connection_id = peer->connection_id ?: FIRST_SOCKET_ID + ++socket_count;
    slice_replace(&host->methods, buffer_slice(&names));
    slice_replace(&host->tools, call->args.list.text);
    return call_ok(call);
}

static bool handle_host_next(struct call *call)
{
    call->args.kind = kind_of_host(call);
    return call->peer->connection_id ? handle_next(call)
                                     : fail(call->error, STATUS_UNAVAILABLE, "this host is not attached");
}

static bool handle_list_hosts(struct call *call)
{
    emit_open(call->result, "hosts", '[');
    TABLE_EACH (struct actor, actor, &call->broker->actors) {
        if (!is_host(call, actor))
            continue;
        emit_open(call->result, NULL, '{');
        emit_string(call->result, "name", slice_after(actor->entry.key, host_prefix(call).size));
        emit_raw(call->result, "tools", actor->tools);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    return true;
}

/* A call that nobody waits for any more must not stay in the queue, for the host to carry out later. */
static bool handle_call_host(struct call *call)
{
    const char *tool = arena_text(&call->arena, call->args.key);
    struct job *job = table_find(&call->broker->jobs, table_number_key(&call->progress));
    if (call->is_overdue) {
        error_set(call->error, STATUS_TIMED_OUT, "the host of %s did not answer in time", tool);
        if (job)
            actor_finish_job(call->broker, job, NO_SLICE, call->error);
        return false;
    }
    job = actor_post(call->broker, &call->peer->tenant, kind_of_host(call).data, tool, call->args.payload.text,
                     call->error);
    call->progress = job ? job->id : 0;
    return job && call_wait(call, &job->callers, call->args.wait.value);
}

static bool handle_run_task(struct call *call)
{
    return actor_forward(call, TASK_ACTOR, "task.run", call->envelope->params.text, TASK_PATIENCE_MS);
}

/* clang-format off */
const struct method tool_methods[] = {
    /* Not with a session's token, which could also answer the approvals. */
    ROW("tool.list", handle_harness_job, WORKER, METHOD_GLOBAL),
    ROW("tool.use", handle_harness_job, WORKER, METHOD_GLOBAL | WRITES, NEED(STRING("tool", key))),
    ROW("audit.read", handle_harness_job, KEY, METHOD_GLOBAL),

    ROW("tool.attach", handle_host_attach, HOST, METHOD_GLOBAL, NEED(STRING("name", name)), NEED(ARRAY("tools"))),
    ROW("tool.next", handle_host_next, HOST, GLOBAL, NEED(STRING("name", name)), MAY(NUMBER("wait", wait))),
    ROW("tool.reply", handle_actor_reply, HOST, METHOD_GLOBAL,
        NEED(NUMBER("id", id)), MAY(ANY("result", payload)), MAY(ANY("error", error))),

    ROW("actor.listHosts", handle_list_hosts, ACTOR, METHOD_GLOBAL),
    ROW("actor.callHost", handle_call_host, ACTOR, METHOD_GLOBAL,
        NEED(STRING("name", name)), NEED(STRING("tool", key)), NEED(ANY("params", payload)), NEED(NUMBER("wait", wait))),
    ROW("actor.runTask", handle_run_task, ACTOR, METHOD_GLOBAL | WRITES, NEED(STRING("sessionId", session_id))),
    { 0 },
};
/* clang-format on */
