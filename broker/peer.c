#include "broker/peer.h"

#include "broker/actors.h"
#include "broker/cluster/relay.h"
#include "broker/delivery.h"
#include "broker/feed.h"
#include "broker/reply.h"
#include "broker/tenants/accounts.h"

enum {
    /* By the size of a peer's outbox: pushes pause, then its own requests do, and at last it is closed. */
    PUSH_PAUSE_BYTES = 512 * 1024,
    READ_PAUSE_BYTES = 4 << 20,
    CLOSE_BYTES = 64 << 20,
    UNSENT_RECORDS_MAX = 32 << 20,
    CLOSE_REASON_MAX = 123,
    CLOSE_PATIENCE_MS = 5000,
};

void peer_init(struct peer *peer, struct broker *broker, const struct door *door)
{
    *peer = (struct peer){ .door = door, .broker = broker, .protocol = 1 };
    list_init(&peer->calls);
    list_init(&peer->followers);
}

void peer_enter(struct peer *peer, struct room *room, struct member *member)
{
    peer->room = room;
    peer->seat = seat_get(room, member);
    peer->serial = member->serial;
    peer->attempt = member->attempt;
    peer->joined_id = room->session->last_message_id;
    peer->reader = (struct reader){ .member = member, .acknowledges = peer->protocol >= 2 };
    list_append(&room->peers, &peer->in_room);
    list_append(&peer->seat->peers, &peer->at_seat);
    room->used_ms = broker_now_ms(peer->broker);
    delivery_rewind(peer);
}

void peer_leave(struct peer *peer)
{
    LIST_EACH (struct parked, parked, &peer->calls, of_peer)
        parked_cancel(parked);
    if (peer->relay)
        relay_free(peer->relay);
    peer_unseat(peer);
}

void peer_unseat(struct peer *peer)
{
    feed_unfollow_all(peer);
    account_release(peer);
    peer->credential = CREDENTIAL_NONE;
    peer->window = peer->serial = 0;
    buffer_fini(&peer->handed);
    if (!peer->room)
        return;
    list_remove(&peer->in_room);
    list_remove(&peer->at_seat);
    bool is_to_blame =
        peer->reader.acknowledges && !peer->broker->is_stopping && store_is_writable(&peer->broker->store);
    mail_release(room_session(peer->room), &peer->reader, is_to_blame);
    peer->room->used_ms = broker_now_ms(peer->broker);
    seat_touch(peer->seat);
    peer->room = NULL;
    peer->seat = NULL;
}

void peer_fini(struct peer *peer)
{
    peer->is_closing = true;
    peer_leave(peer);
    if (peer->door->is_socket && peer->connection_id)
        actors_detach(peer->broker, peer->connection_id);
    outbox_fini(&peer->outbox);
    struct link *links[] = { &peer->flushing, &peer->holding, &peer->throttled, &peer->timed };
    for (size_t index = 0; index < COUNT_OF(links); index++)
        list_remove(links[index]);
}

void peer_dismiss(struct peer *peer, enum close_code code, const char *reason)
{
    if (peer->is_closing)
        return;
    struct error error;
    error_set(&error, code == CLOSE_NORMAL ? STATUS_UNAUTHORIZED : STATUS_UNAVAILABLE, "%s", reason);
    LIST_EACH (struct parked, parked, &peer->calls, of_peer)
        parked_dismiss(parked, &error);
    peer_leave(peer);
    peer_request_flush(peer);
    if (!peer->door->is_socket)
        return;
    char payload[2 + CLOSE_REASON_MAX] = { (char)(code >> 8), (char)code };
    const char *end = slice_put(payload + 2, slice_head(slice_of(reason), CLOSE_REASON_MAX));
    peer_send_close(peer, (struct slice){ payload, (size_t)(end - payload) });
}

void peer_send_close(struct peer *peer, struct slice payload)
{
    struct buffer *out = outbox_extend(&peer->outbox, 0, 0);
    frame_append_header(out, OPCODE_CLOSE, payload.size);
    buffer_append(out, payload);
    peer->is_closing = true;
    peer_set_deadline(peer, CLOSE_PATIENCE_MS);
}

void peer_set_deadline(struct peer *peer, uint64_t after_ms)
{
    peer->deadline_ms = uv_now(&peer->broker->loop) + after_ms;
    if (after_ms)
        list_append(&peer->broker->timed_peers, &peer->timed);
    else
        list_remove(&peer->timed);
}

void peer_request_flush(struct peer *peer)
{
    /* Mail is written before mere replies: its reader is waiting for it, and the sender is only waiting for them. */
    struct link *peers = &peer->broker->flushing_peers;
    if (peer->has_fresh_mail && peers->next != &peer->flushing)
        list_remove(&peer->flushing);
    list_append(peer->has_fresh_mail ? peers->next : peers, &peer->flushing);
    peer->has_fresh_mail = false;
}

/* Stands in for output that will never be confirmed: each reply becomes an error, and most notifications vanish. */
static void send_instead(struct peer *peer, struct slice text)
{
    BUFFER_AUTO struct buffer replacement = { 0 };
    struct error error;
    store_describe_failure(&peer->broker->store, &error);
    error_add_context(&error, "this may or may not have been done");
    peer->has_lost_reply = peer->door->is_socket;
    reply_replace(text, &error, &replacement);
    struct slice part = buffer_slice(&replacement);
    if (part.size)
        peer_send(peer, 0, &part, 1);
}

void peer_send_unstored(struct peer *peer, const struct slice *parts, size_t part_count)
{
    BUFFER_AUTO struct buffer text = { 0 };
    for (size_t index = 0; index < part_count; index++)
        buffer_append(&text, parts[index]);
    send_instead(peer, buffer_slice(&text));
}

char *peer_make_room(struct peer *peer, uint64_t ticket, size_t size)
{
    struct buffer *out = outbox_extend(&peer->outbox, ticket, size + 16);
    if (peer->door->is_socket)
        frame_append_header(out, OPCODE_TEXT, size);
    if (outbox_is_holding(&peer->outbox))
        list_append(&peer->broker->holding_peers, &peer->holding);
    else
        peer_request_flush(peer);
    out->size += size;
    return out->data + out->size - size;
}

void peer_check_overrun(struct peer *peer)
{
    if (outbox_size(&peer->outbox) <= CLOSE_BYTES)
        return;
    /* Closing commits records, and one may be being announced now, so that is left to the seat's check. */
    peer->is_overrun = peer->seat->needs_check = true;
    seat_touch(peer->seat);
}

void peer_notify(struct peer *peer, uint64_t ticket, const char *method, struct slice params)
{
    peer_check_overrun(peer);
    const struct slice parts[] = { SLICE("{\"jsonrpc\":\"2.0\",\"method\":\""), slice_of(method),
                                   SLICE("\",\"params\":"), params, SLICE("}") };
    peer_send(peer, ticket, parts, COUNT_OF(parts));
}

void peer_wrote(struct peer *peer)
{
    if (peer->relay)
        relay_wrote(peer->relay);
    if (!peer->room)
        return;
    delivery_confirm(peer);
    if (!peer->wants_more || !peer_has_room(peer))
        return;
    peer->wants_more = false;
    seat_touch(peer->seat);
    if (!list_is_empty(&peer->followers))
        room_touch(peer->room);
}

bool peer_has_room(struct peer *peer)
{
    bool has_room = outbox_size(&peer->outbox) < PUSH_PAUSE_BYTES;
    peer->wants_more |= !has_room;
    return has_room;
}

bool peer_must_wait(struct peer *peer)
{
    struct broker *broker = peer->broker;
    if (broker->store.waits && broker->store.is_up && broker->store.unsent_bytes > UNSENT_RECORDS_MAX)
        list_append(&broker->throttled_peers, &peer->throttled);
    return link_is_listed(&peer->throttled) || outbox_size(&peer->outbox) > READ_PAUSE_BYTES;
}

void peers_flush(struct broker *broker)
{
    for (struct peer *peer; (peer = LIST_FIRST_OF(&broker->flushing_peers, struct peer, flushing));) {
        list_remove(&peer->flushing);
        peer->door->flush(peer);
    }
}

void peers_sweep(struct broker *broker)
{
    LIST_EACH (struct peer, peer, &broker->timed_peers, timed)
        if (peer->deadline_ms <= uv_now(&broker->loop)) {
            list_remove(&peer->timed);
            peer->door->expire(peer);
        }
}

void peers_release(struct broker *broker)
{
    LIST_EACH (struct peer, peer, &broker->holding_peers, holding) {
        outbox_release(&peer->outbox, broker->store.confirmed_ticket);
        if (!outbox_is_holding(&peer->outbox))
            list_remove(&peer->holding);
        peer_request_flush(peer);
    }
    LIST_EACH (struct peer, peer, &broker->throttled_peers, throttled) {
        list_remove(&peer->throttled);
        peer_request_flush(peer);
    }
}

static void replace_frames(struct peer *peer, struct slice frames)
{
    bool was_closing = peer->is_closing;
    peer->is_closing = false;
    for (struct frame frame; frame_parse(frames, SIZE_MAX, &frame) == FRAME_READY;) {
        if (frame.opcode == OPCODE_TEXT)
            send_instead(peer, frame.payload);
        else
            buffer_append(outbox_extend(&peer->outbox, 0, 0), slice_head(frames, frame.size));
        frames = slice_after(frames, frame.size);
    }
    peer->is_closing = was_closing;
}

void peers_fail_held(struct broker *broker)
{
    LIST_EACH (struct peer, peer, &broker->holding_peers, holding) {
        BUFFER_AUTO struct buffer held = { 0 };
        outbox_withdraw(&peer->outbox, &held);
        if (peer->room)
            delivery_rewind(peer);
        if (peer->door->is_socket)
            replace_frames(peer, buffer_slice(&held));
        else
            send_instead(peer, buffer_slice(&held));
    }
    peers_release(broker);
}
