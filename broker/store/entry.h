/*
 * What one entry of a session's stream holds, and how a run of entries becomes a session again. Free of I/O.
 *
 * An entry's id is EPOCH-SEQ. Redis refuses an id below the stream's last, so once a new owner has written under a
 * higher epoch, the old one can write nothing. SEQ counts on across epochs, so a missing entry shows.
 */
#pragma once

#include "session/session.h"

enum {
    ENTRY_FORMAT = 1,
};

/* Stored. */
enum entry_kind {
    ENTRY_CLAIM, /* Opens an epoch. It repeats the seq before it. */
    ENTRY_BATCH,
    ENTRY_SNAPSHOT, /* One chunk. The snapshot is of the instant before its first chunk; batches may lie between. */
};

struct entry_id {
    uint64_t epoch, seq;
};

struct entry {
    struct entry_id id;
    enum entry_kind kind;
    uint64_t last_message_id, last_event_seq; /* Before this entry: they tell what a gap in front of it held. */
    uint64_t chunk_index;
    bool is_last_chunk;
    struct slice records;
};

/* About what the entry takes in Redis. Writing and recovery must count alike. */
static inline size_t entry_weight(const struct entry *entry)
{
    return entry->records.size + 32;
}

/* The bytes that go before the records. */
void entry_encode_header(const struct entry *entry, struct buffer *out);
/* Fails with STATUS_UNSUPPORTED for the format of a later release. */
bool entry_decode(struct slice bytes, struct entry *entry, struct error *error);

struct replay {
    uint64_t last_seq; /* In: the last that Redis says it was given. Out: the last that there is. */
    bool found_gap;
};

/* Fills an empty session from the last whole snapshot and the batches after it. */
bool entries_replay(const struct entry *entries, size_t count, struct session *session, struct replay *replay,
                    struct error *error);
