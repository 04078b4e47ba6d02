#include "bench/histogram.h"

#include "common/clock.h"
#include "common/emit.h"

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS,
};

/* A bucket is a duration's leading bits, and how many were cut off after them. */
void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
    unsigned cut = (unsigned)(63 - __builtin_clzll(duration_ns | STEPS)) - HISTOGRAM_STEP_BITS;
    histogram->buckets[(size_t)cut * STEPS + (duration_ns >> cut)]++;
    histogram->count++;
    histogram->longest_ns = greater(histogram->longest_ns, duration_ns);
}

static uint64_t percentile_ns(const struct histogram *histogram, unsigned percent)
{
    uint64_t rank = (histogram->count * percent + 99) / 100, bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    uint64_t cut = greater(bucket / STEPS, 1) - 1;
    return (bucket - cut * STEPS) << cut;
}

void histogram_emit(const struct histogram *histogram, struct buffer *out)
{
    if (!histogram->count)
        return;
    emit_number(out, "p50Ns", percentile_ns(histogram, 50));
    emit_number(out, "p99Ns", percentile_ns(histogram, 99));
    emit_number(out, "maxNs", histogram->longest_ns);
}
