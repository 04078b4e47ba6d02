/* Reconciling this node with what is stored. It removes only what this data directory made, and no session has. */
#pragma once

#include "common/actor.h"

struct sweep {
    struct actor_job *job;
    bool is_dry_run;
    struct buffer removed, failures; /* JSON elements. */
    const struct provider *provider; /* Whose turn it is. */
};

/* Lists the thing as one to remove, and says whether to go ahead. */
bool sweep_decide(struct sweep *sweep, const char *kind, const char *name);
/* The job: `dryRun?`, and `adopted`, which it passes back with `removed` and `failures`. */
bool run_sweep(struct actor_job *job);
