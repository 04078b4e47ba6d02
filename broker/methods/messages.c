#include <inttypes.h>

#include "broker/delivery.h"
#include "broker/methods/handlers.h"
#include "common/clock.h"
#include "session/turn.h"

enum {
    RECEIVED_AT_ONCE = 100,
};

struct letter call_letter(const struct call *call)
{
    const struct arguments *args = &call->args;
    return (struct letter){ .from = call->member->name,
                            .to = args->to,
                            .type = args->type,
                            .payload = call_payload(call),
                            .key = args->key,
                            .flags = (scan_string_is(args->priority, SLICE("steer")) ? FLAG_STEER : 0) |
                                     (call->peer->protocol >= 2 ? FLAG_WANTS_NOTICE : 0) };
}

__attribute__((cold)) static void warn_of_steer(struct call *call, const struct letter *letter)
{
    BUFFER_AUTO struct buffer warning = { 0 };
    turn_warn_of_steer(call->session, letter, &warning);
    emit_string_if(call->result, "warning", buffer_slice(&warning));
}

bool handle_send(struct call *call)
{
    struct letter letter = call_letter(call);
    /* The person reads the orchestrator's mailbox. */
    if (call->peer->protocol >= 2 && slice_is(letter.to, HUMAN) && !member_find(call->session, letter.to))
        letter.to = SLICE(ORCHESTRATOR);
    uint64_t id = mail_send(call->session, &letter, call->error);
    if (!id)
        return false;
    call_ok(call);
    if (call->peer->protocol >= 2) {
        buffer_append_text(call->result, ",\"id\":");
        emit_digits(call->result, id);
        if (letter.flags & FLAG_STEER)
            warn_of_steer(call, &letter);
    }
    return true;
}

static void take_messages(struct call *call)
{
    struct peer *peer = call->peer;
    bool acknowledges = peer->protocol >= 2;
    /* A socket holds what it fetches until it closes, and a protocol 1 caller until the reply has been written. */
    struct reader *reader = call->room == peer->room && (peer->door->is_socket || !acknowledges) ? &peer->reader : NULL;
    struct slot *slot;
    for (uint64_t left = number_or(call->args.limit, RECEIVED_AT_ONCE);
         left && call_has_room(call) && (slot = mail_next(call->member, NULL)); left--) {
        mail_hand_over(call->session, call->member, slot, reader);
        message_emit(slot->message, acknowledges ? slot->deliveries : 0, call->result);
        if (!acknowledges)
            varint_append(&call->handed, slot->id);
    }
}

bool handle_recv(struct call *call)
{
    const struct peer *peer = call->peer;
    if (peer->room && !peer->serial && !peer->is_orchestrator)
        return fail(call->error, STATUS_INVALID_PARAMS,
                    "No sandbox name: only an agent or the orchestrator can receive");
    /* Nobody would see the reply to a notification, so it takes nothing. */
    if (call->envelope->id.kind == KIND_ABSENT)
        return true;
    bool may_get_more = !call->session->closed_ms && call->member->phase != PHASE_ENDED;
    if (!mail_next(call->member, NULL) && may_get_more && call->args.wait.value && !call->is_overdue) {
        struct seat *seat = seat_get(call->room, call->member);
        /* A seat that is left empty is freed when it is served. */
        seat_touch(seat);
        return call_wait(call, &seat->polls, call->args.wait.value);
    }
    emit_open(call->result, "messages", '[');
    take_messages(call);
    emit_close(call->result, ']');
    if (!may_get_more && peer->protocol >= 2)
        emit_boolean(call->result, "ended", true);
    return true;
}

bool handle_subscribe(struct call *call)
{
    struct peer *peer = call->peer;
    if (!peer->door->is_socket || peer->protocol < 2 || call->room != peer->room)
        return fail(call->error, STATUS_UNSUPPORTED, "pushes need a protocol 2 WebSocket that is in the session");
    delivery_open_window(peer, number_or(call->args.window, WINDOW_DEFAULT));
    return call_ok(call);
}

bool call_read_ids(struct call *call, struct buffer *ids)
{
    SCAN_EACH (entry, call->args.list) {
        uint64_t id;
        if (!scan_unsigned(entry.value, &id))
            return fail(call->error, STATUS_INVALID_PARAMS, "ids must be message ids");
        varint_append(ids, id);
    }
    return true;
}

static bool advance(struct call *call, void (*command)(struct session *, struct member *, struct slice))
{
    struct buffer *ids = &call->broker->scratch;
    ids->size = 0;
    if (!call_read_ids(call, ids))
        return false;
    command(call->session, call->member, buffer_slice(ids));
    return call_ok(call);
}

bool handle_ack(struct call *call)
{
    return advance(call, mail_acknowledge);
}

bool handle_seen(struct call *call)
{
    return advance(call, mail_mark_seen);
}

bool handle_receipt(struct call *call)
{
    enum receipt wanted = RECEIPT_STORED;
    while (wanted <= RECEIPT_DONE &&
           !slice_is(call->args.until.data ? call->args.until : SLICE("seen"), receipt_name(wanted)))
        wanted++;
    if (wanted > RECEIPT_DONE)
        return fail(call->error, STATUS_INVALID_PARAMS, "until must be stored, seen or done");
    uint64_t id = call->args.id.value;
    if (!id || id > call->session->last_message_id)
        return fail(call->error, STATUS_NOT_FOUND, "there is no message %" PRIu64, id);
    enum receipt receipt = mail_receipt(call->session, id);
    if (receipt < wanted && call_wait(call, &call->room->waiting[CHANGE_RECEIPTS], call->args.wait.value))
        return true;
    emit_text(call->result, "state", receipt_name(receipt));
    return true;
}

static bool concerns_caller(const struct call *call, const struct member *recipient, const struct message *message)
{
    return call->peer->credential != CREDENTIAL_AGENT || recipient == call->member ||
           slice_equals(message->from, call->member->name);
}

bool handle_parked(struct call *call)
{
    uint64_t limit = number_or(call->args.limit, RECEIVED_AT_ONCE), count = 0;
    emit_open(call->result, "parked", '[');
    TABLE_EACH (struct member, member, &call->session->members) {
        const struct lane *lane = &member->mailbox.lanes[LANE_PARKED];
        for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot)) {
            if (!concerns_caller(call, member, slot->message) || count++ >= limit || !call_has_room(call))
                continue;
            emit_open(call->result, NULL, '{');
            emit_string(call->result, "recipient", member->name);
            emit_key(call->result, "message");
            message_emit(slot->message, greater(slot->deliveries, 1), call->result);
            emit_close(call->result, '}');
        }
    }
    emit_close(call->result, ']');
    emit_number(call->result, "count", count);
    return true;
}

bool handle_requeue(struct call *call)
{
    uint64_t id = call->args.id.value;
    size_t count = 0;
    TABLE_EACH (struct member, member, &call->session->members) {
        const struct slot *slot = lane_find(&member->mailbox.lanes[LANE_PARKED], id);
        bool is_allowed = slot ? concerns_caller(call, member, slot->message)
                               : call->peer->credential != CREDENTIAL_AGENT || member == call->member;
        if (is_allowed && (!call->args.name.size || slice_equals(member->name, call->args.name)))
            count += mail_requeue(call->session, member, id);
    }
    if (id && !count)
        return fail(call->error, STATUS_NOT_FOUND, "message %" PRIu64 " is not parked", id);
    call_ok(call);
    emit_number(call->result, "count", count);
    return true;
}
