/* A session's stream in memory, written in the broker's order: a trim, a batch and one snapshot chunk each round. */
#pragma once

#include "broker/store/entry.h"

struct stream_entry {
    struct entry_id id;
    struct buffer bytes;
};

/* Zeroed is empty. */
struct simulated_journal {
    struct buffer stream; /* Of struct stream_entry. Only this and `last` outlive a crash. */
    struct entry_id last;
    struct entry header;
    struct buffer records;
    struct snapshot *snapshot;
    uint64_t snapshot_start, chunk_index;
    bool wants_snapshot, wants_trim;
};

/* Journals whatever the session commits from now on. */
void simulated_attach(struct simulated_journal *journal, struct session *session);
void simulated_round(struct simulated_journal *journal, const struct session *session);
/* Forgets what was not written, and opens a new epoch. */
void simulated_crash(struct simulated_journal *journal);
/* Removes an entry, as damage to the store would. */
void simulated_lose(struct simulated_journal *journal, size_t index);
/* Fills an empty session. */
bool simulated_replay(const struct simulated_journal *journal, struct session *session, struct replay *replay,
                      struct error *error);
void simulated_fini(struct simulated_journal *journal);

static inline size_t simulated_count(const struct simulated_journal *journal)
{
    return BUFFER_COUNT(&journal->stream, struct stream_entry);
}
