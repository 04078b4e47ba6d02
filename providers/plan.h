/* What an agent is to run, and what of the host it may see. */
#pragma once

#include "common/options.h"

enum {
    MOUNTS_MAX = 32,
};

struct mount {
    const char *host, *guest;
    bool is_read_only;
};

struct plan {
    struct words command;
    struct words environment; /* NAME=VALUE */
    const char *directory;    /* NULL for the provider's own choice. */
    struct mount mounts[MOUNTS_MAX];
    size_t mount_count;
};

/* From the members `command`, `env`, `cwd` and `mounts` of an object. */
bool plan_read(struct json object, struct plan *plan, struct arena *arena, struct error *error);
bool plan_has_field(struct json key);
/* Adds an element that plan_read turns back into the same plan. */
void plan_emit(const struct plan *plan, struct buffer *out);
/* A sub-agent names its mounts by where its parent sees them. Turns those into the host's paths, or refuses. */
bool plan_confine(struct plan *plan, const struct plan *parent, struct error *error);
