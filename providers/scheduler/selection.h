/* Which providers can take a task, in which order and with which sandbox, and why the others cannot. No I/O. */
#pragma once

#include "providers/scheduler/task.h"

struct candidate {
    const char *provider;
    struct words capabilities; /* Besides the provider's own. */
    bool is_presumed;          /* Nobody has declared anything, so it is taken to have the programs of any kind. */
    int64_t priority;
    struct json config;
};

/* What a logical image name stands for on one provider, or with none on all. */
struct catalog_entry {
    const char *name, *provider;
    struct json config;
};

struct catalog {
    const struct catalog_entry *entries;
    size_t count;
};

struct verdict {
    const struct candidate *candidate;
    enum {
        VERDICT_FIT,
        VERDICT_REJECTED,
        VERDICT_CHOSEN, /* Only by whoever runs the task. */
    } state;
    const char *reason;
    struct json config; /* The parameters of its spawn. */
};

/* A verdict for each candidate: the highest priority first, and equals in their own order. */
struct verdict *selection_rank(const struct task *task, const struct candidate *candidates, size_t count,
                               struct catalog catalog, struct arena *arena);
/* The members of `over` replace those of `under`, but for `env`, which merges by key. Null removes a member. */
struct json config_merge(struct json under, struct json over, struct arena *arena);
/* Closes the object that is open in the buffer, and copies it. */
struct json config_finish(struct buffer *object, struct arena *arena);
