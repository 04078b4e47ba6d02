/* Mail that will not be read is never given up quietly: the broker writes to whoever needs to know. */
#include <stdlib.h>

#include "common/emit.h"
#include "common/memory.h"
#include "session/internal.h"
#include "session/mail.h"

enum {
    IDS_LISTED_MAX = 1000,
};

/* A notice passes a mailbox's limits. There is at most one for each message that its recipient sent. */
void mail_notify(struct session *session, struct slice name, const char *type, struct buffer *payload)
{
    const struct member *member = member_find(session, name);
    if (!member || member->phase == PHASE_ENDED)
        return;
    session_commit(session, &(struct record){ .type = RECORD_MESSAGE,
                                              .id = session->last_message_id + 1,
                                              .name = SLICE(SYSTEM_SENDER),
                                              .target = member->name,
                                              .label = slice_of(type),
                                              .value = buffer_slice(payload),
                                              .flags = FLAG_SYSTEM });
}

void mail_park(struct session *session, struct member *member, uint64_t id, const char *why)
{
    struct lane *lane;
    const struct slot *slot = mailbox_find(member, id, &lane);
    const struct message *message = slot->message;
    uint64_t deliveries = slot->deliveries;
    session_commit(session,
                   &(struct record){ .type = RECORD_PARKED, .name = member->name, .id = id, .count = deliveries });
    if (message->flags & FLAG_EXPECTS_REPLY)
        question_abandon(session, id, member->name, why ?: "failed on the question too often");
    BUFFER_AUTO struct buffer payload = { 0 };
    emit_open(&payload, NULL, '{');
    emit_number(&payload, "id", id);
    emit_string(&payload, "to", member->name);
    emit_string(&payload, "type", record_text(message->type));
    emit_number(&payload, "deliveries", deliveries);
    emit_string_if(&payload, "reason", slice_of(why));
    emit_close(&payload, '}');
    if (!(message->flags & FLAG_SYSTEM))
        mail_notify(session, message->from, "shoal.dead_letter", &payload);
}

void mail_strike(struct session *session, struct member *member, uint64_t id)
{
    struct lane *lane;
    session_commit(session, &(struct record){ .type = RECORD_RETURNED, .name = member->name, .id = id });
    if (mailbox_find(member, id, &lane)->strikes >= session->limits->delivery_tries)
        mail_park(session, member, id, NULL);
}

/* What one sender has left unread in a mailbox. */
struct unread {
    struct table_entry entry;
    struct buffer payload;
    uint64_t count;
};

static void note_unread(struct table *senders, const struct message *message)
{
    struct unread *unread = table_find(senders, message->from);
    if (!unread) {
        unread = memory_zeroed(sizeof *unread);
        table_insert(senders, &unread->entry, message->from);
        buffer_append_text(&unread->payload, "{\"ids\":[");
    }
    if (unread->count++ < IDS_LISTED_MAX)
        emit_number(&unread->payload, NULL, message->id);
}

void mail_report_unread(struct session *session, struct member *member, const char *why)
{
    struct table senders;
    table_init(&senders);
    for (int kind = 0; kind < LANE_PARKED; kind++) {
        const struct lane *lane = &member->mailbox.lanes[kind];
        for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot)) {
            const struct message *message = slot->message;
            /* Few agents read every broadcast, and whoever asked a question learns of this from its answer. */
            if (!slot->seen && message->to.size && !slice_equals(message->from, member->name) &&
                (message->flags & (FLAG_WANTS_NOTICE | FLAG_EXPECTS_REPLY)) == FLAG_WANTS_NOTICE)
                note_unread(&senders, message);
        }
    }
    TABLE_EACH (struct unread, unread, &senders) {
        emit_close(&unread->payload, ']');
        emit_number(&unread->payload, "count", unread->count);
        emit_string(&unread->payload, "to", member->name);
        emit_text(&unread->payload, "reason", why);
        emit_close(&unread->payload, '}');
        mail_notify(session, unread->entry.key, "shoal.undelivered", &unread->payload);
        buffer_fini(&unread->payload);
        free(unread);
    }
    table_fini(&senders);
}

void mail_drop(struct session *session, struct member *member)
{
    BUFFER_AUTO struct buffer ids = { 0 };
    for (int kind = 0; kind < LANE_COUNT; kind++) {
        const struct lane *lane = &member->mailbox.lanes[kind];
        for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot))
            varint_append(&ids, slot->id);
    }
    if (ids.size)
        session_commit(session, &(struct record){ .type = RECORD_DROPPED, .value = buffer_slice(&ids) });
}

void mail_report_loss(struct session *session, uint64_t first_id, uint64_t last_id)
{
    BUFFER_AUTO struct buffer payload = { 0 }, ids = { 0 };
    emit_open(&payload, NULL, '{');
    emit_number(&payload, "firstMissingId", first_id);
    emit_number(&payload, "lastMissingId", last_id);
    emit_close(&payload, '}');
    /* Who they were for is lost too, so everyone is told, at the place in the mailbox where they would have been. */
    mailbox_apply_message(session, &(struct record){ .id = first_id,
                                                     .time_ms = session->now_ms,
                                                     .name = SLICE(SYSTEM_SENDER),
                                                     .label = SLICE("shoal.gap"),
                                                     .value = buffer_slice(&payload),
                                                     .flags = FLAG_SYSTEM });
    for (uint64_t id = first_id; id <= last_id && id - first_id < DROPPED_IDS_MAX; id++)
        varint_append(&ids, id);
    mailbox_apply_dropped(session, &(struct record){ .value = buffer_slice(&ids) });
}
