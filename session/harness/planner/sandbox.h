/*
 * Where the planner's commands run. A member has its own sandbox. Any other run gets one at its first command, on the
 * conversation's workspace, and loses it at its end.
 */
#pragma once

#include "session/harness/planner/planner.h"

struct command_outcome {
    struct buffer output, errors; /* Excerpts. */
    struct json ending;           /* As sandbox.execStream gives it; in the job's arena. */
};

#define OUTCOME_AUTO __attribute__((cleanup(command_outcome_fini)))

/* For the call in hand, on a tool's job. An interruption or the shell's timeout kills all that the command started. */
bool planner_run_command(struct planner *planner, struct actor_job *job, const char *const *words,
                         struct command_outcome *outcome);
void command_outcome_fini(struct command_outcome *outcome);
/* The command of the call in hand, if it has one. `offset` is how much of its output has been read. */
void planner_kill_command(struct planner *planner, struct actor_job *job, uint64_t offset);
/* Merges the files of a run's own sandbox, so that other tools see them. Adds a line to `remarks` if it cannot. */
void planner_merge_sandbox(struct planner *planner, struct actor_job *job, struct buffer *remarks);
void planner_release_sandbox(struct planner *planner);
