/* How records change mailboxes. */
#include "common/clock.h"
#include "session/internal.h"
#include "session/mail.h"

static struct lane *lane_for(struct member *member, uint64_t flags)
{
    return &member->mailbox.lanes[lane_kind_of(flags)];
}

static inline void put(struct session *session, struct member *member, uint64_t flags, struct slot slot)
{
    struct message *message = message_ref(slot.message);
    slot.id = message->id;
    lane_insert(lane_for(member, flags), slot);
    member->mailbox.count++;
    member->mailbox.bytes += message->payload.size;
    session->mail_count++;
    if (message->mailboxes++ == 0)
        session->mail_bytes += message->payload.size;
}

static inline void take_out(struct session *session, struct member *member, struct lane *lane, struct slot *slot)
{
    struct message *message = slot->message;
    if (slot->holder)
        slot->holder->held--;
    lane_remove(lane, slot);
    member->mailbox.count--;
    member->mailbox.bytes -= message->payload.size;
    session->mail_count--;
    if (--message->mailboxes == 0)
        session->mail_bytes -= message->payload.size;
    message_unref(message);
}

struct slot *mailbox_find(struct member *member, uint64_t id, struct lane **lane)
{
    static const enum lane_kind likeliest_first[] = { LANE_NORMAL, LANE_STEER, LANE_PARKED };
    struct slot *slot = NULL;
    for (size_t index = 0; index < LANE_COUNT && !slot; index++) {
        *lane = &member->mailbox.lanes[likeliest_first[index]];
        slot = lane_find(*lane, id);
    }
    return slot;
}

void mailbox_apply_message(struct session *session, const struct record *record)
{
    session->last_message_id = greater(session->last_message_id, record->id);
    idempotency_remember(session, record);
    struct slot slot = { .message = message_new(record, &session->scratch) };
    struct member *recipient = record->target.size ? member_find(session, record->target) : NULL;
    if (recipient)
        put(session, recipient, record->flags, slot);
    else if (record->target.size) /* The store has lost the recipient, and a receipt must not call this done. */
        BUFFER_PUSH(&session->dropped_ids, record->id);
    else
        TABLE_EACH (struct member, member, &session->members)
            if (member->phase != PHASE_ENDED && !slice_equals(member->name, record->name))
                put(session, member, record->flags, slot);
    message_unref(slot.message);
}

void mailbox_apply_kept(struct session *session, const struct record *record)
{
    struct member *member = member_find(session, record->key), *sharer = member_find(session, record->detail);
    if (!member)
        return;
    struct lane *lane;
    const struct slot *shared = sharer ? mailbox_find(sharer, record->id, &lane) : NULL;
    struct slot slot = { .message = shared ? message_ref(shared->message) : message_new(record, &session->scratch),
                         .deliveries = (uint32_t)record->count,
                         .strikes = (uint16_t)record->code,
                         .seen = record->flags & FLAG_SEEN };
    put(session, member, record->flags, slot);
    message_unref(slot.message);
}

static inline void advance(struct session *session, struct member *member, enum record_type type, uint64_t id)
{
    struct lane *lane;
    struct slot *slot = mailbox_find(member, id, &lane);
    if (!slot)
        return;
    if (type == RECORD_HANDED) {
        slot->deliveries++;
    } else if (type == RECORD_SEEN) {
        slot->seen = true;
    } else if (type == RECORD_ACKNOWLEDGED) {
        take_out(session, member, lane, slot);
    } else if (type == RECORD_RETURNED) {
        slot->strikes++;
    } else {
        struct slot moved = { .id = id, .message = slot->message, .deliveries = slot->deliveries };
        lane_remove(lane, slot);
        lane_insert(lane_for(member, type == RECORD_PARKED ? FLAG_PARKED : moved.message->flags), moved);
    }
}

void mailbox_apply_progress(struct session *session, const struct record *record)
{
    struct member *member = member_find(session, record->name);
    if (!member)
        return;
    if (record->id)
        advance(session, member, record->type, record->id);
    struct slice ids = record->value;
    for (uint64_t id; varint_take(&ids, &id);)
        advance(session, member, record->type, id);
}

void mailbox_apply_dropped(struct session *session, const struct record *record)
{
    struct buffer *dropped = &session->dropped_ids;
    struct slice ids = record->value;
    for (uint64_t id; varint_take(&ids, &id);)
        BUFFER_PUSH(dropped, id);
    size_t size_max = DROPPED_IDS_MAX * sizeof(uint64_t);
    if (dropped->size > size_max)
        buffer_drop_front(dropped, dropped->size - size_max);
}

void mailbox_clear(struct session *session, struct member *member)
{
    for (int kind = 0; kind < LANE_COUNT; kind++) {
        struct lane *lane = &member->mailbox.lanes[kind];
        for (struct slot *slot; (slot = lane_from(lane, 0));)
            take_out(session, member, lane, slot);
        lane_fini(lane);
    }
}
