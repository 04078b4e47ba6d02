/* A bounded log of encoded records, numbered from 1. A session has two: its events, and what was published. */
#pragma once

#include "common/list.h"
#include "session/record.h"

struct history {
    struct link blocks;
    uint64_t last_seq;
    uint64_t floor; /* Everything up to this seq has expired. */
    size_t bytes;
};

struct history_block {
    struct link link;
    uint64_t first_seq, last_seq;
    struct buffer records;
};

struct history_reader {
    const struct history *history;
    const struct history_block *block;
    struct slice rest;
    uint64_t after;
};

void history_init(struct history *history);
void history_fini(struct history *history);
/* The record's seq must be past the last. The newest record always stays, whatever the limits. */
void history_append(struct history *history, const struct record *record, uint64_t count_max, uint64_t bytes_max);
void history_restore(struct history *history, const struct record *kept);

/* Valid until the history changes. A seq that is not `after` + 1 shows a gap. */
struct history_reader history_read(const struct history *history, uint64_t after);
bool history_next(struct history_reader *reader, struct record *record);
