/* The part of the method table that is about the harness. Its jobs read the parameters. */
#include "broker/harness.h"

#include "broker/cluster/errands.h"
#include "broker/methods/rows.h"
#include "session/harness/conversation.h"

static bool emit_run_event(struct call *call, const struct record *publication)
{
    if (call->args.key.size && !slice_equals(call->args.key, publication->target))
        return false;
    emit_open(call->result, NULL, '{');
    emit_number(call->result, "seq", publication->seq);
    emit_time(call->result, "timestamp", publication->time_ms);
    emit_raw(call->result, NULL, slice_after(publication->value, 1));
    return true;
}

/*
 * Here, so that a reader who waits takes no thread. An agent reads its own, whatever it names; its call cannot follow a
 * conversation that a failover has moved, so the actor fetches those.
 */
static bool handle_run_events(struct call *call)
{
    bool is_agent = call->peer->credential == CREDENTIAL_AGENT;
    struct slice id = is_agent ? call->peer->seat->member->sandbox_id : call->args.name;
    struct slice space = slice_of(conversation_space_of(id, &call->arena));
    struct room *room = room_find(call->broker, &call->peer->tenant, space);
    if (is_agent && !room)
        return handle_conversation_job(call);
    if (!is_agent && !room_seek(call->peer, space, &room, call->error))
        return false;
    if (!room)
        return fail(call->error, STATUS_NOT_FOUND, "there is no conversation '%.*s'", SLICE_ARGS(slice_head(id, 100)));
    if (!room_check_usable(room, call->error))
        return false;
    call->room = room;
    call->session = room_session(room);
    return call_read_log(call, &call->session->topics, "events", emit_run_event);
}

/* clang-format off */
const struct method harness_methods[] = {
    ROW("harness.describe", handle_harness_job, KEY, METHOD_GLOBAL),
    ROW("harness.send", handle_conversation_job, WORKER, METHOD_GLOBAL | CHANGES),
    ROW("harness.resume", handle_conversation_job, WORKER, METHOD_GLOBAL | WRITES),
    ROW("harness.interrupt", handle_conversation_job, WORKER, METHOD_GLOBAL | WRITES),
    ROW("harness.events", handle_run_events, WORKER, METHOD_GLOBAL,
        MAY(STRING("conversationId", name)), MAY(STRING("runId", key)), MAY(NUMBER("after", after)),
        MAY(NUMBER("limit", limit)), MAY(NUMBER("wait", wait))),
    ROW("harness.list", handle_harness_job, KEY, METHOD_GLOBAL),
    ROW("harness.get", handle_harness_job, KEY, METHOD_GLOBAL),
    ROW("harness.delete", handle_conversation_job, KEY, METHOD_GLOBAL | WRITES),
    ROW("memory.list", handle_harness_job, KEY, METHOD_GLOBAL),
    ROW("memory.add", handle_harness_job, KEY, METHOD_GLOBAL | CHANGES),
    ROW("memory.forget", handle_harness_job, KEY, METHOD_GLOBAL | WRITES),
    { 0 },
};
/* clang-format on */
