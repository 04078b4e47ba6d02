#include "session/snapshot.h"

#include <stdlib.h>

#include "common/memory.h"
#include "session/internal.h"

enum {
    CHUNK_SIZE = 256 * 1024,
};

struct kept_mail {
    struct message *message;
    const char *mailbox;
    uint32_t deliveries;
    uint16_t strikes, flags;
};

/* A broadcast whose content has been written, and the mailbox it was written for. */
struct written_broadcast {
    struct table_entry entry;
    uint64_t id;
    const char *mailbox;
};

struct snapshot {
    struct buffer chunks; /* Of struct buffer: everything but mail. */
    struct buffer mail;   /* Of struct kept_mail. */
    size_t next_chunk, next_mail;
    struct table broadcasts;
    struct arena arena;
};

void snapshot_add(struct snapshot *snapshot, struct record record)
{
    size_t count = BUFFER_COUNT(&snapshot->chunks, struct buffer);
    if (!count || BUFFER_ITEMS(&snapshot->chunks, struct buffer)[count - 1].size >= CHUNK_SIZE) {
        struct buffer empty = { 0 };
        BUFFER_PUSH(&snapshot->chunks, empty);
        count++;
    }
    record_encode(&record, &BUFFER_ITEMS(&snapshot->chunks, struct buffer)[count - 1]);
}

static void save_history(const struct history *history, bool is_topics, struct snapshot *snapshot)
{
    LIST_EACH (struct history_block, block, &history->blocks, link)
        snapshot_add(snapshot, (struct record){ .type = RECORD_KEPT_HISTORY,
                                                .code = is_topics,
                                                .value = buffer_slice(&block->records),
                                                .id = block->first_seq,
                                                .count = block->last_seq,
                                                .limit = history->floor });
}

static void save_session(const struct session *session, struct snapshot *snapshot)
{
    snapshot_add(snapshot, (struct record){ .type = RECORD_CREATED,
                                            .time_ms = session->created_ms,
                                            .key = session->nonce,
                                            .value = session->token_digest });
    snapshot_add(snapshot, (struct record){ .type = RECORD_CLOSED, .time_ms = session->closed_ms });
    snapshot_add(snapshot, (struct record){ .type = RECORD_KEPT_COUNTERS,
                                            .id = session->last_message_id,
                                            .count = session->last_member_serial,
                                            .limit = session->last_task_id,
                                            .code = session->context_floor,
                                            .signal = session->last_webhook_id });
    BUFFER_AUTO struct buffer ids = { 0 };
    for (size_t index = 0; index < BUFFER_COUNT(&session->dropped_ids, uint64_t); index++)
        varint_append(&ids, BUFFER_ITEMS(&session->dropped_ids, uint64_t)[index]);
    snapshot_add(snapshot, (struct record){ .type = RECORD_DROPPED, .value = buffer_slice(&ids) });
    save_history(&session->events, false, snapshot);
    save_history(&session->topics, true, snapshot);
}

static void keep_mailbox(const struct member *member, struct snapshot *snapshot)
{
    const char *name = arena_text(&snapshot->arena, member->name);
    for (int kind = 0; kind < LANE_COUNT; kind++) {
        const struct lane *lane = &member->mailbox.lanes[kind];
        for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot)) {
            struct kept_mail kept = { message_ref(slot->message), name, slot->deliveries, slot->strikes,
                                      (slot->seen ? FLAG_SEEN : 0) | (kind == LANE_PARKED ? FLAG_PARKED : 0) };
            BUFFER_PUSH(&snapshot->mail, kept);
        }
    }
}

struct snapshot *snapshot_take(const struct session *session)
{
    struct snapshot *snapshot = memory_zeroed(sizeof *snapshot);
    table_init(&snapshot->broadcasts);
    save_session(session, snapshot);
    members_save(session, snapshot);
    turns_save(session, snapshot);
    context_save(session, snapshot);
    tasks_save(session, snapshot);
    questions_save(session, snapshot);
    webhooks_save(session, snapshot);
    a2a_save(session, snapshot);
    idempotency_save(session, snapshot);
    buffer_reserve(&snapshot->mail, session->mail_count * sizeof(struct kept_mail));
    TABLE_EACH (struct member, member, &session->members)
        if (member->mailbox.count)
            keep_mailbox(member, snapshot);
    return snapshot;
}

/* The mailbox for which this broadcast's content was written before; NULL if this is its first. */
static const char *earlier_mailbox(struct snapshot *snapshot, const struct kept_mail *kept)
{
    struct written_broadcast *written = table_find(&snapshot->broadcasts, table_number_key(&kept->message->id));
    if (written)
        return written->mailbox;
    written = arena_zeroed(&snapshot->arena, sizeof *written);
    written->id = kept->message->id;
    written->mailbox = kept->mailbox;
    table_insert(&snapshot->broadcasts, &written->entry, table_number_key(&written->id));
    return NULL;
}

static void encode_mail(struct snapshot *snapshot, const struct kept_mail *kept, struct buffer *out)
{
    const struct message *message = kept->message;
    struct record record = { .type = RECORD_KEPT_MAIL,
                             .id = message->id,
                             .key = slice_of(kept->mailbox),
                             .flags = message->flags | kept->flags,
                             .count = kept->deliveries,
                             .code = kept->strikes,
                             .detail = message->to.size ? NO_SLICE : slice_of(earlier_mailbox(snapshot, kept)) };
    if (!record.detail.size) {
        record.time_ms = message->time_ms;
        record.name = message->from;
        record.target = message->to;
        record.label = message->type;
        record.value = message->payload;
    }
    record_encode(&record, out);
}

bool snapshot_next_chunk(struct snapshot *snapshot, struct buffer *out)
{
    size_t size_wanted = out->size + CHUNK_SIZE;
    size_t chunk_count = BUFFER_COUNT(&snapshot->chunks, struct buffer);
    size_t mail_count = BUFFER_COUNT(&snapshot->mail, struct kept_mail);
    while (out->size < size_wanted && snapshot->next_chunk < chunk_count) {
        struct buffer *chunk = &BUFFER_ITEMS(&snapshot->chunks, struct buffer)[snapshot->next_chunk++];
        buffer_append(out, buffer_slice(chunk));
        buffer_fini(chunk);
    }
    while (out->size < size_wanted && snapshot->next_mail < mail_count) {
        const struct kept_mail *kept = &BUFFER_ITEMS(&snapshot->mail, struct kept_mail)[snapshot->next_mail++];
        encode_mail(snapshot, kept, out);
        message_unref(kept->message);
    }
    return snapshot->next_chunk < chunk_count || snapshot->next_mail < mail_count;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    for (size_t index = snapshot->next_chunk; index < BUFFER_COUNT(&snapshot->chunks, struct buffer); index++)
        buffer_fini(&BUFFER_ITEMS(&snapshot->chunks, struct buffer)[index]);
    for (size_t index = snapshot->next_mail; index < BUFFER_COUNT(&snapshot->mail, struct kept_mail); index++)
        message_unref(BUFFER_ITEMS(&snapshot->mail, struct kept_mail)[index].message);
    buffer_fini(&snapshot->chunks);
    buffer_fini(&snapshot->mail);
    table_fini(&snapshot->broadcasts);
    arena_fini(&snapshot->arena);
    free(snapshot);
}
