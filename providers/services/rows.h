/* A statement, and the bounded result that either kind of service gives it. */
#pragma once

#include "common/buffer.h"
#include "common/scan.h"

enum {
    ROWS_SIZE_MAX = 4 << 20,
};

struct statement {
    const char *sql;
    const char *tag; /* By which it can be cancelled. */
    uint64_t timeout_ms;
    bool is_repeatable;
};

/* Zeroed but for `limit`. */
struct rows {
    uint64_t limit, kept;
    uint64_t count; /* Of the rows that the statement gave or changed. */
    bool is_cut;
    struct buffer columns, list, command; /* The first two are JSON arrays without their brackets. */
};

#define ROWS_AUTO __attribute__((cleanup(rows_fini)))

/* Empties them, and leaves the limit. */
void rows_fini(struct rows *rows);
/* Keeps a JSON array, unless it or an earlier one has passed a limit. */
void rows_add(struct rows *rows, struct slice row);
/* Adds columns, rows, rowCount, command and truncated to an open object. */
void rows_emit(const struct rows *rows, struct buffer *out);
