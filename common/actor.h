/*
 * The actor's side of the link to a broker, over nng: inside the broker's process or in another, the code is the same.
 * Each job runs on a thread of its own and may block. When the link breaks, jobs are cancelled, and it attaches again.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"
#include "common/tenant.h"

struct actor_job {
    const char *data_dir;
    struct json params;
    struct buffer result; /* An open object. */
    struct error error;
    struct arena arena;
    int cancelled; /* Becomes readable when the job should give up. A long wait must watch it. */
    struct actor_loop *loop;
    struct tenant tenant;   /* Its calls are made in this one, so the reserved sessions are that tenant's own. */
    const char *tenant_dir; /* For its volumes and snapshots. The operator's is the data directory. */
};

struct actor_method {
    const char *name; /* NULL ends the table. */
    bool (*run)(struct actor_job *job);
};

struct actor_kind {
    const char *name;
    const struct actor_method *const *tables; /* Ends with NULL. */
};

struct actor_options {
    const char *url, *token, *data_dir;
};

/* Copies the options. NULL on failure. */
struct actor_loop *actor_loop_start(const struct actor_kind *kind, const struct actor_options *options,
                                    struct error *error);
/* Cancels its jobs, waits for them and frees it. Accepts NULL. */
void actor_loop_stop(struct actor_loop *loop);

/* For a job of the operator's that sees to all tenants. Fails for a name that is none. */
bool actor_enter_tenant(struct actor_job *job, struct slice name);

/* Gives the job's caller its result, or its error, now. The job goes on, and what it returns is ignored. */
void actor_answer(struct actor_job *job, bool has_succeeded);

/* Calls one of the broker's methods, and sets the job's error if that fails. */
bool actor_call(struct actor_job *job, const char *method, struct slice params);
/* The same, with the result in the job's arena. */
bool actor_ask(struct actor_job *job, const char *method, struct slice params, struct json *result);
/*
 * The same, with the rights of a caller and none of the actor's own. Only the harness actor may. `caller` is JSON: {}
 * for the API key, {sessionId} for that as the session's orchestrator, or an agent as the broker named it in a job.
 */
bool actor_ask_for(struct actor_job *job, struct slice caller, const char *method, struct slice params,
                   struct json *result);
/*
 * Either of those, for a call that may take longer than the minute after which they give the link up. It ends with
 * STATUS_INTERRUPTED once the job's `cancelled` is readable, and the broker may then still carry the call out.
 */
bool actor_await(struct actor_job *job, struct slice caller, const char *method, struct slice params,
                 struct json *result);
/* Returns false, with the job's error set, if the job is cancelled first. */
bool actor_sleep(struct actor_job *job, uint64_t duration_ms);
