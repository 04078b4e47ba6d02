/* Keeps a sandbox's output in its directory: all of it up to a limit, and past that only the end. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/sandbox_files.h"

struct recorder {
    int file;
    uint64_t size, size_max;
    struct buffer tail; /* Pieces, once the limit is reached or the disk is full. */
    uint64_t omitted;
};

bool recorder_open(struct recorder *recorder, uint64_t size_max, struct error *error);
/* At most PIECE_SIZE_MAX bytes. */
void recorder_add(struct recorder *recorder, enum stream stream, struct slice bytes);
/* Writes the end, and syncs. */
void recorder_close(struct recorder *recorder);
