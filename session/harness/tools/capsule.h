/*
 * The capsule: JavaScript on Node.js, in a sandbox that has no network, no token and no files of ours, and is thrown
 * away. The code's only way out is a line on its standard output, and each such call is checked and audited here.
 */
#pragma once

#include "session/harness/supervisor/keys.h"
#include "session/harness/supervisor/toolbox.h"

struct capsule_settings {
    const char *provider, *image, *node, *search_tool;
    struct number timeout, memory;
};

setting_read capsule_settings_read;

/* The caller answers for these rights: the agent's policy is consulted only for tools. */
struct capsule_plan {
    struct slice code;          /* The body of an async function of ctx, which also sees the SANDBANK_* bindings. */
    struct slice input;         /* JSON, for ctx.input. */
    const char *root;           /* Of the run's workspace: all that ctx.workspace reaches. No slash at its end. */
    const char *artifact_root;  /* Where ctx.runtime.artifact writes. */
    struct words hosts;         /* What ctx.search may fetch from: HOST or HOST:PORT, in lower case. */
    const char *search_tool;    /* What serves ctx.search.search; NULL for nothing. */
    uint64_t timeout_ms;        /* More than 0. */
    uint64_t cpu_ms;            /* 0 for no limit. */
    struct number requests_max; /* Of searches and fetches. */
};

struct capsule_outcome {
    struct buffer result;    /* JSON: what the code returned. */
    struct buffer artifacts; /* The elements of a JSON array. */
    struct buffer output;    /* What it printed: the first 64 KiB. */
};

#define CAPSULE_OUTCOME_AUTO __attribute__((cleanup(capsule_outcome_fini)))

/* Whether there is a Node.js to run it on, as far as can be told from here. */
bool capsule_is_possible(const struct run *run);
/*
 * Emits events of the type `capsule`: dynamic-worker.log, dynamic-worker.artifact and dynamic-worker.stream. Fails with
 * STATUS_TIMED_OUT once the sandbox is gone, STATUS_UNSUPPORTED without Node.js, and STATUS_FAILED if the code threw.
 */
bool capsule_run(struct run *run, const struct capsule_plan *plan, struct capsule_outcome *outcome,
                 struct error *error);
/* Writes a file below the plan's artifact root, and adds it to the outcome. `media_type` may be NULL. */
bool capsule_save(struct run *run, const struct capsule_plan *plan, const char *name, struct slice bytes,
                  const char *media_type, struct capsule_outcome *outcome, struct error *error);
void capsule_outcome_fini(struct capsule_outcome *outcome);
