/* The part of the method table that is about the harness. Its jobs read the parameters. */
#include "broker/harness.h"

#include "broker/harness_member.h"
#include "broker/methods/rows.h"
#include "session/turn.h"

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

/* Here, so that a reader who waits takes no thread. An agent reads its own, whatever it names. */
static bool handle_run_events(struct call *call)
{
    const struct peer *peer = call->peer;
    struct slice id = peer->credential == CREDENTIAL_AGENT ? peer->seat->member->sandbox_id : call->args.name;
    if (peer->credential == CREDENTIAL_AGENT && !member_is_driven(peer->seat->member))
        return fail(call->error, STATUS_FORBIDDEN,
                    "harness.events takes the API key, or is for the driver of --agent planner");
    struct room *room = harness_find_conversation(call->broker, id);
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
    ROW("harness.delete", handle_harness_job, KEY, METHOD_GLOBAL | WRITES),
    { 0 },
};
/* clang-format on */
