/* What the broker counts, and its state in Prometheus's text format. No label's value comes from a client. */
#pragma once

#include "common/error.h"
#include "session/record.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    ENDING_REASONS_MAX = 12,
};

struct broker;

/* Since this process started. */
struct counters {
    uint64_t started_wall_ms;
    uint64_t records[RECORD_TYPE_END];
    uint64_t errors[STATUS_FAILED + 1];
    uint64_t endings[ENDING_REASONS_MAX];
};

void counters_add_ending(struct counters *counters, struct slice reason);
/* Walks the sessions, but not what is in them. */
void metrics_emit(struct broker *broker, struct buffer *out);
