/* Bytes on their way between a client and an actor: a file in the content directory, with an unguessable name. */
#pragma once

#include "common/error.h"
#include "common/memory.h"

#define TRANSFER_SIZE_MAX (64ull << 30)

struct actor_job;

enum {
    TRANSFER_ID_SIZE = 32, /* Hexadecimal digits. */
    TRANSFER_PIECE_SIZE = 512 * 1024,
};

const char *transfers_directory(const char *data_dir, struct arena *arena);
const char *transfer_new_id(struct arena *arena);
/* With the flags of open(2); O_CREAT makes it. -1 on failure, with STATUS_NOT_FOUND if there is no such transfer. */
int transfer_open(const struct actor_job *job, const char *id, int flags, struct error *error);
void transfer_remove(const struct actor_job *job, const char *id);
