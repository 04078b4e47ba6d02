/*
 * The sessions' journals, between Redis and a file. The file has an array in Redis's own protocol for each entry: its
 * key, its id and its fields. It does not depend on the version or the shape of the Redis that it came from.
 */
#pragma once

#include "broker/backup/redis_link.h"

/* In the order in which they must be saved, so that whatever one refers to is saved later and is no older. */
enum journal_kind {
    JOURNALS_OF_SESSIONS,
    JOURNALS_OF_PARTS,      /* Reserved, with a dot in the name: one workspace, for instance. */
    JOURNALS_OF_REGISTRIES, /* The other reserved ones, which list those. */
};

/* Appends each journal of a kind as it was at one instant, and adds their number to `count`. */
bool journals_save(struct redis_link *link, enum journal_kind kind, int file, uint64_t *count);
bool journals_load(struct redis_link *link, int file);
