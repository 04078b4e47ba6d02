/* Durations in fixed memory, each kept to within 1%. Zeroed is empty. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "common/buffer.h"

enum {
    HISTOGRAM_STEP_BITS = 7,
};

struct histogram {
    uint64_t count, longest_ns;
    uint64_t buckets[64 << HISTOGRAM_STEP_BITS];
};

void histogram_add(struct histogram *histogram, uint64_t duration_ns);
/* Adds p50Ns, p99Ns and maxNs to an open object, unless it is empty. */
void histogram_emit(const struct histogram *histogram, struct buffer *out);

static inline uint64_t steady_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
