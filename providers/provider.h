/* A provider is somewhere to compute. Callers ask what one can do, never what it is called. */
#pragma once

#include "common/process.h"
#include "providers/plan.h"

enum {
    SANDBOX_ID_SIZE = 16, /* Hexadecimal digits. */
};

/* One attempt on its way to running. The actor fills in the first part, and the provider the second. */
struct launch {
    struct arena *arena;
    const struct plan *plan;
    const char *data_dir, *directory; /* The second is the sandbox's own, on the host. */
    const char *agent_program;        /* shoal-agent, on the host. */
    bool refuses_links;               /* An agent has had the chance to put a link in a mount's path. */

    struct words monitor_options;
    struct words wrapper;            /* Runs shoal-agent, which is its last word, in the sandbox. */
    int descriptors[MOUNTS_MAX + 4]; /* For the wrapper, from DESCRIPTOR_FIRST_EXTRA on. The actor closes them. */
    int descriptor_count;
    /* As the agent sees them. */
    const char *url, *socket, *home, *path, *working_directory;
    unsigned forward_port; /* Where the supervisor offers the socket on the sandbox's own loopback; 0 for nowhere. */
};

struct provider {
    const char *name;
    bool isolates, can_mount;
    /* May block. */
    bool (*prepare)(struct launch *launch, struct error *error);
    /* Optional. The cause of a failed start and what to do about it, from what the wrapper printed; or NULL. */
    const char *(*advise)(const char *complaint);
};

/* Ends with NULL. The first is the default. */
extern const struct provider *const providers[];

/* NULL if there is none. */
const struct provider *provider_find(const char *name);
/* The named provider, or with NULL the default, if it can carry out the plan. */
const struct provider *provider_choose(const char *name, const struct plan *plan, struct error *error);
