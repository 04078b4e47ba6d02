/* One run or preflight of a task: what it was asked, and what has come of that so far. */
#pragma once

#include "broker/cli/own_session.h"
#include "broker/cli/projects.h"
#include "broker/cli/task_request.h"

struct task_check {
    const char *kind, *provider, *name, *detail;
    struct words command;
    bool has_passed, is_optional;
};

struct task_output {
    struct buffer kept;
    uint64_t omitted_bytes;
};

struct task_run {
    struct invocation *invocation;
    struct task_request request;
    bool is_preflight_only;
    size_t output_kept_max; /* Of each stream. */

    struct projects projects; /* It has the session's id too. */
    struct own_session own;

    struct verdict *verdicts, *chosen;
    size_t verdict_count;
    struct buffer checks; /* Of struct task_check. */

    const char *name, *sandbox_id; /* Of the task's sandbox, once it has started. */
    struct words command;
    struct task_output output, errors; /* Only with --json; otherwise both are passed on. */
    struct json completion, sync;      /* The second is the data of the event workspace.finished. */
    const char *before, *after;        /* Checkpoints. */
};

/* Each is false if the run cannot go on. The second rejects a candidate that fails, which is no such reason. */
bool task_check_workspace(struct task_run *run);
bool task_check_candidate(struct task_run *run, struct verdict *verdict);
/* Makes the error the candidate's reason, if another one may do better. False if none would. */
bool task_reject(struct task_run *run, struct verdict *verdict);
/* Adds a configuration's members to the parameters of the next call. */
void task_add_config(struct invocation *invocation, struct json config);

/* Chooses a provider, and unless only the preflight is wanted, runs the task there to its end. */
bool task_schedule(struct task_run *run);
/* Once the session is closed: finds out how the task ended, and what became of its files. */
bool task_gather(struct task_run *run);
/* Whether the task succeeded. Sets the exit code too, which is the task's own where it has one. */
bool task_judge_ending(struct task_run *run);
void task_run_fini(struct task_run *run);

/* For people: the checks that matter and the verdicts. */
void task_print_choice(const struct task_run *run);
/* Into an open object, or to standard output. `failure` is NULL if all went well. */
void task_emit_json(const struct task_run *run, const char *failure, struct buffer *out);
void task_print_json(const struct task_run *run, const char *failure);
