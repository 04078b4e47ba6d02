/* A service as one sandbox has it. Nothing here does I/O. */
#pragma once

#include "providers/plan.h"
#include "providers/services/dsn.h"

enum {
    SERVICES_MAX = 8,
};

struct binding {
    const char *name;
    const char *prefix; /* Of its variables, with the '_'; or "". */
    const char *url;
    const char *db9_id, *db9_name; /* NULL unless it is db9's. */
};

/* A spawn's "NAME", "NAME:PREFIX" or {id, envPrefix}. It sets only those two. */
bool binding_read_wish(struct json wish, struct binding *binding, struct arena *arena, struct error *error);
/* Adds an element that binding_of turns back into the same. */
void binding_emit(const struct binding *binding, struct buffer *out);
struct binding binding_of(struct json element, struct arena *arena);

/* Gives the plan the services that are wished for, from a list of bindings, and their passwords as secrets. */
bool plan_bind_services(struct plan *plan, struct json wishes, struct json available, struct arena *arena,
                        struct error *error);
/* Names and values by turns, for a sandbox that finds the database at `dsn`. */
struct words binding_variables(const struct binding *binding, const struct dsn *dsn, struct arena *arena);
