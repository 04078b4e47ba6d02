/*
 * The file of refusals: one line {"host","port","reason"} each, with secrets redacted. Those past the rate or the
 * file's size are counted in a later line, which has an empty host, port 0 and "omitted". Safe from any thread.
 */
#pragma once

#include <pthread.h>

#include "common/destination.h"
#include "common/options.h"

struct refusals {
    pthread_mutex_t lock;
    struct words secrets;
    int timer; /* Readable when refusals_flush is due. */
    uint64_t window_start_ms, window_count, omitted, file_size;
    time_t flush_delay_seconds;
};

bool refusals_init(struct refusals *refusals, struct words secrets, struct arena *arena, struct error *error);
void refusals_add(struct refusals *refusals, const struct destination *destination, const char *reason);
/* Writes the count of what was left out, if anything was. */
void refusals_flush(struct refusals *refusals);
