/* The jobs behind the methods on conversations. docs/harness.md has their parameters. */
#pragma once

#include "session/harness/team_tools.h"

/* Either answers once what it was given is stored, and then stays as the conversation's run if there is none. */
bool conversation_job_send(struct actor_job *job, const struct team_tools *team);
bool conversation_job_resume(struct actor_job *job, const struct team_tools *team);

/* The other jobs about conversations. */
extern const struct actor_method conversation_jobs[];

/* The conversation that the job is about: a member's own, or the one that it names. NULL on failure. */
const char *conversation_job_subject(struct actor_job *job);
/* For when the actor has attached: has every run that was cut off resumed. */
bool conversations_recover(struct actor_job *job);
