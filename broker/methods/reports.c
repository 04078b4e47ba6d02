/* What the provider actor tells the broker of a sandbox. */
#include "broker/methods/handlers.h"
#include "broker/secrets.h"
#include "common/clock.h"
#include "session/queue.h"
#include "session/turn.h"

static struct member *sandbox_owner(struct call *call)
{
    struct member *member = member_find(call->session, call->args.name);
    if (member && member_is_spawned(member) && slice_equals(member->sandbox_id, call->args.sandbox_id))
        return member;
    error_set(call->error, STATUS_NOT_FOUND, "the session has no such sandbox");
    return NULL;
}

bool handle_started(struct call *call)
{
    struct member *member = sandbox_owner(call);
    if (member)
        member_started(call->session, member, call->args.attempt.value);
    return member && call_ok(call);
}

bool handle_ended(struct call *call)
{
    const struct arguments *args = &call->args;
    struct member *member = sandbox_owner(call);
    struct ending ending = { args->reason, args->exit_code.given, args->exit_code.value, args->signal.value };
    if (!member || (member_has_sandbox(member) && member->flags & FLAG_HAS_SECRETS && !secrets_redact(call, member)))
        return false;
    /* It is stored as any failed spawn is. Only the call that waits for the start is told more. */
    member->is_unsupported = slice_is(args->reason, "unsupported");
    ending.reason = member->is_unsupported ? SLICE("spawn_failed") : ending.reason;
    bool merges;
    if (args->merge_failure.size && member_would_end(call->session, member, ending, &merges))
        member_settle(call->session, member, args->attempt.value, args->merge_failure);
    member_ended(call->session, member, args->attempt.value, ending, args->summary);
    return call_ok(call);
}

bool handle_outcome(struct call *call)
{
    const struct arguments *args = &call->args;
    const struct member *member = sandbox_owner(call);
    struct ending ending = { slice_is(args->reason, "unsupported") ? SLICE("spawn_failed") : args->reason,
                             args->exit_code.given, args->exit_code.value };
    bool merges;
    if (!member)
        return false;
    emit_boolean(call->result, "isLast", member_would_end(call->session, member, ending, &merges));
    emit_boolean(call->result, "merges", merges);
    return true;
}

bool handle_settled(struct call *call)
{
    struct member *member = sandbox_owner(call);
    if (member)
        member_settle(call->session, member, call->args.attempt.value, call->args.merge_failure);
    return member && call_ok(call);
}

bool handle_changed(struct call *call)
{
    const struct arguments *args = &call->args;
    struct member *member = sandbox_owner(call);
    if (member)
        member_change(call->session, member, args->attempt.value,
                      number_or(args->is_asleep, member->flags & FLAG_ASLEEP),
                      number_or(args->timeout, member->deadline_ms));
    return member && call_ok(call);
}

static bool is_waiting(const struct room *room, const struct member *member)
{
    if (member_is_driven(member))
        return member_is_in_turn(member) || member_awaits_person(room->session, member);
    const struct seat *seat = table_find(&room->seats, member->name);
    if (seat)
        LIST_EACH (struct peer, peer, &seat->peers, at_seat)
            if (!list_is_empty(&peer->calls))
                return true;
    return false;
}

/* The sandbox itself has been quiet for its idle timeout. */
bool handle_idle(struct call *call)
{
    struct member *member = sandbox_owner(call);
    if (!member)
        return false;
    uint64_t now_ms = call->session->now_ms;
    if (member->flags & FLAG_ASLEEP || is_waiting(call->room, member) || queues_have_lease(call->session, member->name))
        member->active_ms = now_ms;
    if (member->attempt == call->args.attempt.value && now_ms >= member->active_ms + member->idle_ms)
        member_ask_stop(call->session, member, SLICE("idle"));
    return call_ok(call);
}

bool handle_known(struct call *call)
{
    const struct member *member = sandbox_owner(call);
    if (!member)
        return false;
    emit_number(call->result, "attempt", member->attempt);
    emit_boolean(call->result, "isStarting", member->phase == PHASE_STARTING);
    emit_boolean(call->result, "hasEnded", member->phase == PHASE_ENDED);
    emit_boolean(call->result, "isStopping",
                 member->stop_reason.size || call->session->now_ms >= (member->deadline_ms ?: CLOCK_NEVER));
    if (member_never_ran(member))
        emit_string(call->result, "startFailure", member->completion.summary);
    return true;
}
