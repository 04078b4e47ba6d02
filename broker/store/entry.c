#include "broker/store/entry.h"

#include <inttypes.h>

#include "common/clock.h"

enum {
    /* When the end of a stream is lost, so is the count of what it held. Ids skip this far, and are not used twice. */
    LOST_TAIL_ALLOWANCE = 100000,
};

void entry_encode_header(const struct entry *entry, struct buffer *out)
{
    const uint64_t numbers[] = { ENTRY_FORMAT,          entry->kind,        entry->last_message_id,
                                 entry->last_event_seq, entry->chunk_index, entry->is_last_chunk };
    for (size_t index = 0; index < COUNT_OF(numbers); index++)
        varint_append(out, numbers[index]);
}

bool entry_decode(struct slice bytes, struct entry *entry, struct error *error)
{
    uint64_t format, kind, is_last_chunk;
    if (varint_take(&bytes, &format) && format != ENTRY_FORMAT)
        return fail(error, STATUS_UNSUPPORTED, "it is stored in format %" PRIu64 ", and this release reads format %d",
                    format, ENTRY_FORMAT);
    if (!varint_take(&bytes, &kind) || kind > ENTRY_SNAPSHOT || !varint_take(&bytes, &entry->last_message_id) ||
        !varint_take(&bytes, &entry->last_event_seq) || !varint_take(&bytes, &entry->chunk_index) ||
        !varint_take(&bytes, &is_last_chunk))
        return fail(error, STATUS_FAILED, "entry %" PRIu64 " cannot be read", entry->id.seq);
    entry->kind = (enum entry_kind)kind;
    entry->is_last_chunk = is_last_chunk;
    entry->records = bytes;
    return true;
}

/* The positions of the first and last chunk of the last whole snapshot. False if there is none. */
static bool find_snapshot(const struct entry *entries, size_t count, size_t *first, size_t *last)
{
    bool found = false;
    size_t start = 0;
    uint64_t next_chunk = 0;
    for (size_t index = 0; index < count; index++) {
        const struct entry *entry = &entries[index];
        if (entry->kind != ENTRY_SNAPSHOT)
            continue;
        if (entry->chunk_index == 0)
            start = index;
        bool follows =
            entry->chunk_index == 0 || (entry->chunk_index == next_chunk && entry->id.epoch == entries[start].id.epoch);
        next_chunk = follows ? entry->chunk_index + 1 : 0;
        if (follows && entry->is_last_chunk) {
            *first = start;
            *last = index;
            found = true;
        }
    }
    return found;
}

static bool apply_entry(const struct entry *entry, struct session *session, struct error *error)
{
    return session_replay(session, entry->records) ||
           fail(error, STATUS_FAILED, "entry %" PRIu64 " holds a record that cannot be read", entry->id.seq);
}

static bool replay_batches(const struct entry *entries, size_t count, uint64_t seq, struct session *session,
                           struct replay *replay, struct error *error)
{
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->kind == ENTRY_CLAIM)
            continue;
        if (entry->id.seq > seq + 1) {
            session_note_loss(session, entry->last_message_id, entry->last_event_seq);
            replay->found_gap = true;
        }
        seq = entry->id.seq;
        if (entry->kind == ENTRY_BATCH && !apply_entry(entry, session, error))
            return false;
    }
    if (replay->last_seq > seq) {
        session_note_loss(session, session->last_message_id + LOST_TAIL_ALLOWANCE,
                          session->events.last_seq + LOST_TAIL_ALLOWANCE);
        replay->found_gap = true;
    }
    replay->last_seq = greater(replay->last_seq, seq);
    return true;
}

/* Headers do not count lost agents and tasks. Were their numbers used again, old tokens and leases would work again. */
static void skip_lost_numbers(struct session *session)
{
    session->last_member_serial += LOST_TAIL_ALLOWANCE;
    session->last_task_id += LOST_TAIL_ALLOWANCE;
}

bool entries_replay(const struct entry *entries, size_t count, struct session *session, struct replay *replay,
                    struct error *error)
{
    size_t first = 0, last = 0;
    bool has_snapshot = find_snapshot(entries, count, &first, &last);
    for (size_t index = first; has_snapshot && index <= last; index++)
        if (entries[index].kind == ENTRY_SNAPSHOT && !apply_entry(&entries[index], session, error))
            return false;
    uint64_t seq = has_snapshot ? entries[first].id.seq : 0;
    if (!replay_batches(entries + first, count - first, seq, session, replay, error))
        return false;
    if (!session->created_ms)
        return fail(error, STATUS_FAILED, "the start of its journal is missing");
    if (replay->found_gap)
        skip_lost_numbers(session);
    session_resume(session);
    return true;
}
