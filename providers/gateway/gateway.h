/* The gateway: one small process outside a sandbox, which is that sandbox's only way to a network. */
#pragma once

#include "common/options.h"

/* Both are in the sandbox's directory. A refusal is a line {"host","port","reason"}; see refusals.h. */
#define GATEWAY_REFUSALS_FILE "refusals"
#define GATEWAY_ACTIVITY_FILE "activity"

/* A secret that is added to requests for /NAME, on their way to `upstream`. */
struct gateway_binding {
    const char *name, *value, *placeholder, *upstream;
};

struct gateway_plan {
    struct words hosts; /* --allow-host rules. */
    const struct gateway_binding *bindings;
    size_t binding_count;
    struct words secrets;  /* Every secret's value, to be kept out of the refusals file. */
    const char *directory; /* The sandbox's own, on the host: the gateway's working directory. */
    int listener;          /* A listening stream socket, unix or TCP, non-blocking. */
    int lifeline;          /* A pipe's read end; the gateway exits when it reaches its end. */
    const char *database;  /* If set, the gateway is no proxy, and leads only to the PostgreSQL database at this URL. */
};

/* Blocks until the gateway runs, detached, so that it outlives the broker. The caller keeps its descriptors. */
bool gateway_start(const struct gateway_plan *plan, struct error *error);
/* `shoal gateway`. It takes the plan as JSON on descriptor 0, the listener on 3 and the lifeline on 4. */
int gateway_main(void);

/* These three do no I/O. */
bool gateway_check_host(const char *rule, struct error *error);
bool gateway_check_upstream(const char *url, struct error *error);
/* Whether a parent that has `rules` may give `rule` to a sub-agent. */
bool gateway_covers(struct words rules, const char *rule);
