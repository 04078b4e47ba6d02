#include "tests/unit/simulation_journal.h"

#include "session/snapshot.h"

static struct stream_entry *stored_at(const struct simulated_journal *journal, size_t index)
{
    return &BUFFER_ITEMS(&journal->stream, struct stream_entry)[index];
}

static void gather(void *observer, const struct record *record)
{
    record_encode(record, &((struct simulated_journal *)observer)->records);
}

static void begin_batch(struct simulated_journal *journal, const struct session *session)
{
    journal->records.size = 0;
    journal->header = (struct entry){ .kind = ENTRY_BATCH,
                                      .last_message_id = session->last_message_id,
                                      .last_event_seq = session->events.last_seq };
}

void simulated_attach(struct simulated_journal *journal, struct session *session)
{
    session->observe = gather;
    session->observer = journal;
    begin_batch(journal, session);
}

static void write_entry(struct simulated_journal *journal, const struct entry *header, struct slice records)
{
    journal->last.seq += header->kind != ENTRY_CLAIM;
    struct stream_entry stored = { .id = journal->last };
    entry_encode_header(header, &stored.bytes);
    buffer_append(&stored.bytes, records);
    BUFFER_PUSH(&journal->stream, stored);
}

static void forget_snapshot(struct simulated_journal *journal)
{
    snapshot_free(journal->snapshot);
    journal->snapshot = NULL;
}

static void write_chunk(struct simulated_journal *journal)
{
    BUFFER_AUTO struct buffer records = { 0 };
    struct entry chunk = journal->header;
    chunk.kind = ENTRY_SNAPSHOT;
    chunk.chunk_index = journal->chunk_index++;
    chunk.is_last_chunk = journal->wants_trim = !snapshot_next_chunk(journal->snapshot, &records);
    write_entry(journal, &chunk, buffer_slice(&records));
    if (chunk.is_last_chunk)
        forget_snapshot(journal);
}

void simulated_round(struct simulated_journal *journal, const struct session *session)
{
    while (journal->wants_trim && stored_at(journal, 0)->id.seq < journal->snapshot_start)
        simulated_lose(journal, 0);
    journal->wants_trim = false;
    if (journal->records.size)
        write_entry(journal, &journal->header, buffer_slice(&journal->records));
    begin_batch(journal, session);
    if (journal->wants_snapshot && !journal->snapshot) {
        journal->snapshot = snapshot_take(session);
        journal->snapshot_start = journal->last.seq + 1;
        journal->chunk_index = 0;
    }
    journal->wants_snapshot = false;
    if (journal->snapshot)
        write_chunk(journal);
}

void simulated_crash(struct simulated_journal *journal)
{
    forget_snapshot(journal);
    journal->records.size = 0;
    journal->wants_snapshot = journal->wants_trim = false;
    journal->last.epoch++;
    write_entry(journal, &(struct entry){ .kind = ENTRY_CLAIM }, NO_SLICE);
}

void simulated_lose(struct simulated_journal *journal, size_t index)
{
    struct stream_entry *lost = stored_at(journal, index);
    buffer_fini(&lost->bytes);
    journal->stream.size -= sizeof *lost;
    memmove(lost, lost + 1, (simulated_count(journal) - index) * sizeof *lost);
}

bool simulated_replay(const struct simulated_journal *journal, struct session *session, struct replay *replay,
                      struct error *error)
{
    BUFFER_AUTO struct buffer entries = { 0 };
    for (size_t index = 0; index < simulated_count(journal); index++) {
        struct entry entry = { .id = stored_at(journal, index)->id };
        if (!entry_decode(buffer_slice(&stored_at(journal, index)->bytes), &entry, error))
            return false;
        BUFFER_PUSH(&entries, entry);
    }
    *replay = (struct replay){ .last_seq = journal->last.seq };
    return entries_replay(BUFFER_ITEMS(&entries, struct entry), simulated_count(journal), session, replay, error);
}

void simulated_fini(struct simulated_journal *journal)
{
    forget_snapshot(journal);
    while (simulated_count(journal))
        simulated_lose(journal, simulated_count(journal) - 1);
    buffer_fini(&journal->stream);
    buffer_fini(&journal->records);
}
