/* Keeps a sandbox's output in its directory: all of it up to a limit, and past that only the end. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/redact.h"
#include "common/sandbox_files.h"

struct recorder {
    int file;
    uint64_t size, size_max;
    struct buffer tail; /* Pieces, once the limit is reached or the disk is full. */
    uint64_t omitted;
    struct redactor redactors[2]; /* For each stream. */
};

/* Appends the bytes as pieces, with the secrets taken out. Absent bytes end the stream. */
void pieces_add(struct buffer *pieces, struct redactor *redactor, enum stream stream, struct slice bytes);

bool recorder_open(struct recorder *recorder, uint64_t size_max, struct words secrets, struct error *error);
void recorder_add(struct recorder *recorder, enum stream stream, struct slice bytes);
/* Writes the end, and syncs. */
void recorder_close(struct recorder *recorder);
