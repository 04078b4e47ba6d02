/* The harness actor's jobs, put together here because some need what only the broker may include. */
#include "session/harness/harness_actor.h"
#include "broker/harness.h"
#include "broker/harness_team.h"
#include "common/emit.h"
#include "session/harness/a2a_client.h"
#include "session/harness/conversation_jobs.h"
#include "session/harness/job.h"
#include "session/harness/memory/jobs.h"
#include "session/harness/supervisor/jobs.h"
#include "session/harness/supervisor/supervisor.h"

static bool run_describe(struct actor_job *job)
{
    struct harness_settings settings;
    if (!job_read_settings(job, &settings))
        return false;
    emit_text(&job->result, "model", settings.model);
    emit_text(&job->result, "api", settings.api);
    emit_boolean(&job->result, "hasKey", settings.api_key);
    emit_boolean(&job->result, "isReady", harness_settings_check_service(&settings, &(struct error){ 0 }));
    return true;
}

static bool run_recover(struct actor_job *job)
{
    return runs_recover(job) && conversations_recover(job);
}

static const struct actor_method own_jobs[] = {
    { "harness.describe", run_describe },
    { "harness.recover", run_recover },
    { 0 },
};

const struct actor_kind harness_actor = { HARNESS_ACTOR, (const struct actor_method *const[]){
                                                             own_jobs, conversation_jobs, harness_team_jobs, tool_jobs,
                                                             memory_jobs, a2a_client_jobs, NULL } };
