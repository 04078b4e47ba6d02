#include "broker/delivery.h"

#include "broker/call.h"
#include "broker/render.h"
#include "common/clock.h"
#include "common/emit.h"
#include "session/context.h"

enum {
    STREAM_COUNT_MIN = 8,
};

void delivery_open_window(struct peer *peer, size_t window)
{
    peer->hears_news = true;
    peer->window = peer->serial || peer->is_orchestrator ? window : 0;
    seat_touch(peer->seat);
}

static void touch_everyone(struct room *room)
{
    TABLE_EACH (struct seat, seat, &room->seats)
        seat_touch(seat);
}

static void announce_context(struct room *room, const struct record *record)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_string(&params, "key", record->key);
    emit_raw(&params, "value", record->value);
    emit_string(&params, "changedBy", record->name);
    emit_close(&params, '}');
    LIST_EACH (struct peer, peer, &room->peers, in_room) {
        bool has_name = peer->is_orchestrator || peer->serial;
        if (peer->hears_news && !(has_name && slice_equals(peer->seat->entry.key, record->name)))
            peer_notify(peer, room_ticket(room), "context.changed", buffer_slice(&params));
    }
}

static void announce_completion(struct room *room, const struct member *member)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_string(&params, "name", member->name);
    emit_text(&params, "state", "completed");
    emit_string(&params, "status", member->completion.status);
    emit_string(&params, "summary", member->completion.summary);
    size_t common_size = params.size;
    LIST_EACH (struct peer, peer, &room->peers, in_room) {
        if (!peer->hears_news || !peer->is_orchestrator)
            continue;
        params.size = common_size;
        if (peer->protocol >= 2)
            render_reason(member, &params);
        emit_close(&params, '}');
        peer_notify(peer, room_ticket(room), "sandbox.state", buffer_slice(&params));
    }
}

void delivery_announce_since(struct room *room, uint64_t after)
{
    struct history_reader reader = history_read(&room->session->events, after);
    for (struct record event; history_next(&reader, &event);) {
        const struct member *member = member_find(room->session, event.name);
        const struct context_entry *entry = context_find(room->session, event.key);
        /* An event leaves out a large value. The key's current one is no staler. */
        if (event.omitted && entry)
            event.value = entry->value;
        if (event.type == RECORD_CONTEXT_SET || event.type == RECORD_CONTEXT_DELETED)
            announce_context(room, &event);
        else if (event.flags & FLAG_SETTLES && member && member->completion.is_final)
            announce_completion(room, member);
    }
}

void delivery_reseat(struct seat *seat)
{
    seat->member = member_find(seat->room->session, seat->entry.key);
    seat->needs_check = true;
    LIST_EACH (struct peer, peer, &seat->peers, at_seat) {
        peer->reader.member = seat->member;
        peer->joined_id = lesser(peer->joined_id, seat->room->session->last_message_id);
        if (!peer->reader.held)
            delivery_rewind(peer);
    }
    seat_touch(seat);
}

void delivery_observe(struct room *room, const struct record *record)
{
    struct seat *seat;
    switch (record->type) {
    case RECORD_MESSAGE:
    case RECORD_CLOSED:
        if (record->target.size)
            seat_touch(table_find(&room->seats, record->target));
        else
            touch_everyone(room);
        break;
    case RECORD_ACKNOWLEDGED ... RECORD_REQUEUED:
        seat_touch(table_find(&room->seats, record->name));
        break;
    case RECORD_CONTEXT_SET:
    case RECORD_CONTEXT_DELETED:
        announce_context(room, record);
        break;
    case RECORD_REGISTERED ... RECORD_SPAWNED:
    case RECORD_COMPLETED ... RECORD_UNREGISTERED:
    case RECORD_SETTLED:
        if (record->flags & FLAG_SETTLES)
            announce_completion(room, member_find(room->session, record->name));
        if (record->type != RECORD_COMPLETED && (seat = table_find(&room->seats, record->name)))
            delivery_reseat(seat);
        break;
    default:
        break;
    }
}

__attribute__((cold)) static void check_peers(struct seat *seat)
{
    const struct member *member = seat->member;
    seat->needs_check = false;
    LIST_EACH (struct peer, peer, &seat->peers, at_seat) {
        if (!member || member->serial != peer->serial)
            peer_dismiss(peer, CLOSE_NORMAL, "sandbox unregistered");
        else if (peer->credential == CREDENTIAL_AGENT &&
                 (member->phase == PHASE_ENDED || member->attempt != peer->attempt))
            peer_dismiss(peer, CLOSE_NORMAL, "sandbox ended");
        else if (peer->is_overrun)
            peer_dismiss(peer, CLOSE_TRY_LATER, "too many notifications are unread");
    }
}

static void serve_polls(struct seat *seat)
{
    if (seat->room->session->closed_ms || seat->member->phase == PHASE_ENDED)
        waitlist_wake(seat->room->broker, &seat->polls);
    for (struct parked *poll;
         (poll = LIST_FIRST_OF(&seat->polls, struct parked, waiting)) && mail_next(seat->member, NULL);)
        parked_resume(poll);
}

static HOT_INLINE void push(struct peer *peer, const struct slot *slot)
{
    char ending[MESSAGE_ENDING_SIZE_MAX + 1];
    uint64_t deliveries = peer->reader.acknowledges ? greater(slot->deliveries, 1) : 0;
    const char *end = PUT_LITERAL(message_put_ending(slot->message, deliveries, ending), "}");
    const struct slice parts[] = { SLICE("{\"jsonrpc\":\"2.0\",\"method\":\"message\",\"params\":"),
                                   slot->message->json,
                                   { ending, (size_t)(end - ending) } };
    peer->has_fresh_mail = true;
    peer_send(peer, room_ticket(peer->room), parts, COUNT_OF(parts));
    /* Protocol 1 sockets are offered each message once; one that comes back is backlog to them. */
    if (!peer->reader.acknowledges)
        peer->reader.from_id[lane_kind_of(slot->message->flags)] = slot->id + 1;
}

static bool may_push(struct peer *peer)
{
    return peer->reader.held < peer->window && peer_has_room(peer);
}

/* One socket holds a new message, and the others under the name are shown it. */
static void push_copies(const struct peer *holder, const struct slot *slot)
{
    enum lane_kind lane = lane_kind_of(slot->message->flags);
    LIST_EACH (struct peer, peer, &holder->seat->peers, at_seat) {
        bool is_new = slot->id > peer->joined_id && slot->id >= peer->reader.from_id[lane] && slot->deliveries <= 1;
        if (peer == holder || !peer->window || !is_new || (peer->reader.acknowledges && !may_push(peer)))
            continue;
        peer_check_overrun(peer);
        push(peer, slot);
    }
}

static void serve_socket(struct peer *peer)
{
    struct member *member = peer->seat->member;
    for (struct slot *slot; peer->window && (slot = mail_next(member, peer->reader.from_id)) && may_push(peer);) {
        mail_hand_over(room_session(peer->room), member, slot, &peer->reader);
        push(peer, slot);
        if (!peer->reader.acknowledges) {
            struct handover handover = { slot->id, outbox_end(&peer->outbox) };
            BUFFER_PUSH(&peer->handed, handover);
        }
        push_copies(peer, slot);
    }
}

void seat_free(struct seat *seat)
{
    list_remove(&seat->touched);
    table_remove(&seat->room->seats, &seat->entry);
    slice_free(&seat->entry.key);
    free(seat);
}

static void serve_mail(struct seat *seat)
{
    serve_polls(seat);
    /* Sockets that acknowledge come first: with them, a message outlives its reader. */
    for (int protocol = 2; protocol >= 1; protocol--)
        LIST_EACH (struct peer, peer, &seat->peers, at_seat)
            if (peer->protocol == protocol)
                serve_socket(peer);
}

void delivery_serve(struct seat *seat)
{
    struct room *room = seat->room;
    list_remove(&seat->touched);
    if (seat->needs_check)
        check_peers(seat);
    if (seat->member && room_is_usable(room) && store_is_writable(&room->broker->store))
        serve_mail(seat);
    else if (!seat->member)
        waitlist_wake(room->broker, &seat->polls);
    if (list_is_empty(&seat->peers) && list_is_empty(&seat->polls))
        seat_free(seat);
}

void delivery_expect(struct peer *peer, struct slice ids)
{
    peer->has_fetched |= ids.size > 0;
    for (struct handover handover = { .end = outbox_end(&peer->outbox) }; varint_take(&ids, &handover.id);)
        BUFFER_PUSH(&peer->handed, handover);
}

void delivery_confirm(struct peer *peer)
{
    const struct handover *handed = BUFFER_ITEMS(&peer->handed, struct handover);
    struct buffer *ids = &peer->broker->scratch;
    size_t count = ids->size = 0;
    while (count < BUFFER_COUNT(&peer->handed, struct handover) && handed[count].end <= outbox_start(&peer->outbox))
        varint_append(ids, handed[count++].id);
    buffer_drop_front(&peer->handed, count * sizeof *handed);
    struct store *store = &peer->broker->store;
    bool was_urgent = store->is_urgent;
    if (peer->seat->member)
        mail_acknowledge(room_session(peer->room), peer->seat->member, buffer_slice(ids));
    /* In a stream of pushes more sends are about to come, and a round for this alone would hold them up. */
    if (count >= STREAM_COUNT_MIN && !peer->has_fetched)
        store->is_urgent = was_urgent;
}

void delivery_rewind(struct peer *peer)
{
    mail_release(peer->room->session, &peer->reader, false);
    peer->handed.size = 0;
    /* Under protocol 1 the backlog is not pushed: its clients start to listen only after they have authenticated. */
    for (int lane = 0; lane < LANE_PARKED; lane++)
        peer->reader.from_id[lane] = peer->reader.acknowledges ? 0 : peer->joined_id + 1;
}
