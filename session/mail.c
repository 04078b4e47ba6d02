#include "session/mail.h"

#include <inttypes.h>

#include "common/clock.h"
#include "session/internal.h"

static bool check_space(const struct session *session, const struct member *recipient, const struct letter *letter,
                        struct error *error)
{
    const struct mailbox *mailbox = &recipient->mailbox;
    const struct session_limits *limits = session->limits;
    if (mailbox->count < limits->mailbox_messages && mailbox->bytes + letter->payload.size <= limits->mailbox_bytes)
        return true;
    return fail(error, STATUS_MAILBOX_FULL,
                "the mailbox of '%s' is full: it holds %zu messages and %zu bytes, and its limits are %" PRIu64
                " and %" PRIu64,
                recipient->name.data, mailbox->count, mailbox->bytes, limits->mailbox_messages, limits->mailbox_bytes);
}

static HOT_INLINE bool check_recipient(const struct session *session, const struct letter *letter, struct error *error)
{
    const struct member *recipient = member_find(session, letter->to);
    if (!recipient) {
        BUFFER_AUTO struct buffer names = { 0 };
        members_list_names(session, &names);
        return fail(error, STATUS_UNKNOWN_RECIPIENT, "unknown recipient '%.*s'; valid names: %s",
                    SLICE_ARGS(slice_head(letter->to, NAME_SIZE_MAX)), buffer_text(&names));
    }
    if (recipient->phase == PHASE_ENDED)
        return fail(error, STATUS_RECIPIENT_ENDED, "'%s' has ended with status %.*s (%.*s)", recipient->name.data,
                    SLICE_ARGS(recipient->completion.status), SLICE_ARGS(recipient->completion.reason));
    return check_space(session, recipient, letter, error);
}

static bool check_everyone(const struct session *session, const struct letter *letter, struct error *error)
{
    TABLE_EACH (struct member, member, &session->members)
        if (member->phase != PHASE_ENDED && !slice_equals(member->name, letter->from) &&
            !check_space(session, member, letter, error))
            return false;
    return true;
}

uint64_t mail_send(struct session *session, const struct letter *letter, struct error *error)
{
    struct record record = { .type = RECORD_MESSAGE,
                             .id = session->last_message_id + 1,
                             .name = letter->from,
                             .target = letter->to,
                             .label = letter->type,
                             .value = letter->payload,
                             .key = letter->key,
                             .flags = letter->flags };
    if (letter->type.size > NAME_SIZE_MAX || letter->key.size > NAME_SIZE_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "type and key may have at most %d bytes", NAME_SIZE_MAX);
    uint64_t earlier = idempotency_find(session, &record);
    if (earlier)
        return earlier;
    if (!(letter->to.data ? check_recipient : check_everyone)(session, letter, error))
        return 0;
    session_commit(session, &record);
    return record.id;
}

struct slot *mail_next(struct member *member, const uint64_t *from_id)
{
    struct slot *slot = NULL;
    for (int kind = 0; kind < LANE_PARKED && !slot; kind++)
        slot = lane_first_free(&member->mailbox.lanes[kind], from_id ? from_id[kind] : 0);
    return slot;
}

static void note_due(struct session *session, struct mailbox *mailbox, uint64_t due_ms)
{
    mailbox->due_ms = mailbox->due_ms ? lesser(mailbox->due_ms, due_ms) : due_ms;
    session_wake_by(session, due_ms);
}

void mail_hand_over(struct session *session, struct member *member, struct slot *slot, struct reader *reader)
{
    slot->holder = reader;
    if (reader) {
        reader->held++;
    } else {
        slot->due_ms = session->now_ms + session->limits->ack_timeout_ms;
        note_due(session, &member->mailbox, slot->due_ms);
    }
    /* Stored before the message goes out, so that after a crash a repeat is marked as one. */
    if (!reader || reader->acknowledges)
        session_commit(session, &(struct record){ .type = RECORD_HANDED, .name = member->name, .id = slot->id });
}

void mail_mark_seen(struct session *session, struct member *member, struct slice ids)
{
    if (ids.size)
        session_commit(session, &(struct record){ .type = RECORD_SEEN, .name = member->name, .value = ids });
}

void mail_acknowledge(struct session *session, struct member *member, struct slice ids)
{
    if (ids.size)
        session_commit(session, &(struct record){ .type = RECORD_ACKNOWLEDGED, .name = member->name, .value = ids });
}

void mail_acknowledge_one(struct session *session, struct member *member, uint64_t id)
{
    BUFFER_AUTO struct buffer ids = { 0 };
    varint_append(&ids, id);
    mail_acknowledge(session, member, buffer_slice(&ids));
}

void mail_release(struct session *session, struct reader *reader, bool blame)
{
    uint64_t first_id = 0;
    for (int kind = 0; kind < LANE_PARKED && reader->held; kind++) {
        struct lane *lane = &reader->member->mailbox.lanes[kind];
        for (struct slot *slot = lane_from(lane, 0); slot && reader->held; slot = lane_next(lane, slot)) {
            if (slot->holder != reader)
                continue;
            first_id = first_id ? first_id : slot->id;
            lane_free_slot(lane, slot);
            reader->held--;
        }
    }
    if (first_id && blame)
        mail_strike(session, reader->member, first_id);
}

static void expire_fetches(struct session *session, struct member *member)
{
    uint64_t first_id = 0;
    member->mailbox.due_ms = 0;
    for (int kind = 0; kind < LANE_PARKED; kind++) {
        struct lane *lane = &member->mailbox.lanes[kind];
        for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot)) {
            if (slot->due_ms > session->now_ms) {
                note_due(session, &member->mailbox, slot->due_ms);
            } else if (slot->due_ms) {
                first_id = first_id ? first_id : slot->id;
                lane_free_slot(lane, slot);
            }
        }
    }
    if (first_id)
        mail_strike(session, member, first_id);
}

void mail_tick(struct session *session)
{
    TABLE_EACH (struct member, member, &session->members) {
        if (member->mailbox.due_ms > session->now_ms)
            session_wake_by(session, member->mailbox.due_ms);
        else if (member->mailbox.due_ms)
            expire_fetches(session, member);
    }
}

size_t mail_requeue(struct session *session, struct member *member, uint64_t id)
{
    const struct lane *parked = &member->mailbox.lanes[LANE_PARKED];
    size_t count = 0;
    for (const struct slot *slot; (slot = id ? lane_find(parked, id) : lane_from(parked, 0)); count++)
        session_commit(session, &(struct record){ .type = RECORD_REQUEUED, .name = member->name, .id = slot->id });
    return count;
}

static bool was_dropped(const struct session *session, uint64_t id)
{
    for (size_t index = 0; index < BUFFER_COUNT(&session->dropped_ids, uint64_t); index++)
        if (BUFFER_ITEMS(&session->dropped_ids, uint64_t)[index] == id)
            return true;
    return false;
}

enum receipt mail_receipt(struct session *session, uint64_t id)
{
    enum receipt waiting = RECEIPT_DONE, stuck = RECEIPT_DONE;
    TABLE_EACH (struct member, member, &session->members) {
        struct lane *lane;
        const struct slot *slot = member->mailbox.count ? mailbox_find(member, id, &lane) : NULL;
        /* The notice of a gap borrows the id of a message that the store lost. */
        if (!slot || slot->message->flags & FLAG_SYSTEM)
            continue;
        if (lane == &member->mailbox.lanes[LANE_PARKED])
            stuck = RECEIPT_PARKED;
        else if (member->phase == PHASE_ENDED)
            stuck = RECEIPT_UNREAD;
        else
            waiting = (enum receipt)lesser(waiting, slot->seen ? RECEIPT_SEEN : RECEIPT_STORED);
    }
    if (waiting != RECEIPT_DONE)
        return waiting;
    return was_dropped(session, id) ? RECEIPT_DROPPED : stuck;
}

const char *receipt_name(enum receipt receipt)
{
    static const char *const names[] = { "stored", "seen", "done", "parked", "unread", "dropped" };
    return names[receipt];
}

uint64_t mail_oldest_unseen_ms(const struct member *member)
{
    uint64_t oldest_ms = CLOCK_NEVER;
    for (int kind = 0; kind < LANE_PARKED; kind++) {
        const struct lane *lane = &member->mailbox.lanes[kind];
        struct slot *slot = lane_from(lane, 0);
        while (slot && slot->seen)
            slot = lane_next(lane, slot);
        if (slot)
            oldest_ms = lesser(oldest_ms, slot->message->time_ms);
    }
    return oldest_ms == CLOCK_NEVER ? 0 : oldest_ms;
}
