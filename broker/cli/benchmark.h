/* What the files of `shoal harness-benchmark` share. */
#pragma once

#include "broker/cli/harness_commands.h"

struct timed_event {
    struct json json;
    uint64_t at_ms;
};

/* One case, and what came of posting it. */
struct trial {
    struct json given;
    struct arena arena;
    long http_status; /* 0 if none came. */
    uint64_t started_ms, total_ms, malformed_count;
    struct buffer events; /* Of struct timed_event. */
    struct buffer text;
    bool are_files_checked;
    struct words missing_files;
};

#define TRIAL_EACH(event, trial)                                                                                       \
    for (const struct timed_event *event = BUFFER_ITEMS(&(trial)->events, struct timed_event);                         \
         event && (const char *)(event) < (trial)->events.data + (trial)->events.size; (event)++)

static inline bool event_has(const struct timed_event *event, const char *key, const char *value)
{
    return scan_string_is(scan_get(event->json, key), slice_of(value));
}

/* benchmark_cases.c. Gives a checked JSON array, in the arena. */
bool benchmark_read_cases(const char *path, struct json *cases, struct arena *arena, struct error *error);
/* A member of a case or of its `expect`, however the file spells the camelCase name. */
struct json benchmark_member(struct json object, const char *name);

/* benchmark_score.c. Each adds its member of a case's report. */
void benchmark_emit_observations(struct trial *trial, struct buffer *out);
void benchmark_emit_score(struct trial *trial, struct buffer *out);
