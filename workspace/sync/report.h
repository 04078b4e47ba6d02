/* What a job that moves files tells its caller: what it left out and why, how much it moved, and how far it is. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"

enum {
    REPORT_ENTRIES_MAX = 2000000,
};

#define REPORT_BYTES_MAX (64ull << 30)

/* Zeroed is empty. */
struct report {
    struct buffer notices;
    uint64_t notice_count, entries, files, bytes; /* The last two count only content that was read or written. */
    const struct actor_job *job;
    const char *progress_id; /* If set, a transfer that is kept up to date as {files, bytes}. */
    uint64_t progress_due_ms;
};

void report_fini(struct report *report);
/* Returns true. Past a few hundred, notices are only counted. */
bool report_notice(struct report *report, const char *path, const char *reason);
void report_file(struct report *report, uint64_t size);
/* Counts an entry of a stranger's tree, and refuses to read `size` more bytes if there have been too many of either. */
bool report_admit(struct report *report, uint64_t size, struct error *error);
/* Adds files, bytes, notices and noticeCount to an open object. */
void report_emit(const struct report *report, struct buffer *out);
