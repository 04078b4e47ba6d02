/* What the broker gives every job of the harness actor: {settings, caller, params}. */
#pragma once

#include "common/actor.h"
#include "session/harness/settings.h"

/* Callers, for actor_ask_for. */
#define THE_API_KEY SLICE("{}")

/* The client's own parameters. */
static inline struct json job_request(const struct actor_job *job)
{
    return scan_get(job->params, "params");
}

/* Whom the job acts for: {} for the API key, or {sessionId, agent, serial} for an agent. */
static inline struct json job_caller(const struct actor_job *job)
{
    return scan_get(job->params, "caller");
}

static inline bool job_read_settings(struct actor_job *job, struct harness_settings *settings)
{
    return harness_settings_read(scan_get(job->params, "settings"), settings, &job->arena, &job->error);
}
