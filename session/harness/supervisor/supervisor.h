/*
 * A supervised run: one piece of an agent's work, with its state and a checkpoint in a workspace, every use of a tool
 * checked against policy, and an audit trail. Everything here blocks, and belongs to the thread that began the run.
 */
#pragma once

#include "session/harness/supervisor/toolbox.h"

/* The workspace for runs' files, unless a plan names another. It is made when first needed. */
#define RUNS_WORKSPACE "harness"

/* `type` is state, checkpoint, approval, audit or capsule. Everything is borrowed for the callback. */
struct run_event {
    const char *type, *label, *detail;
    uint64_t question_id; /* With approval.requested. */
};

/* Strings are copied. Only `toolbox` and `model` are required. */
struct run_plan {
    struct toolbox *toolbox; /* Borrowed; it says whose run this is. */
    const char *model;
    const char *session_id; /* In whose inbox approvals are asked for. Without one, they are refused. */
    const char *id;         /* From run_new_id, for a caller that needs it beforehand. */
    const char *workspace;  /* For the run's files. */
    const char *project;    /* The workspace that tools work on, and that gets the checkpoint; by default the same. */
    struct slice input;     /* JSON. */
    bool is_public;         /* Also keeps /runs/RUN/request.json and assistant.md, and /runs/index.jsonl. */
    void (*on_event)(void *context, const struct run_event *event);
    void *context;
};

const char *run_new_id(struct arena *arena);
/* /agents/AGENT, with any name made one safe segment. */
const char *agent_directory(const char *agent, struct arena *arena);

/*
 * Stores the state, makes the checkpoint and stores the input, with the events run.started and checkpoint.created. On
 * failure it gives NULL, with the job's error set, and a run that had started has failed. The job must outlive the run.
 */
struct run *run_begin(struct actor_job *job, const struct run_plan *plan);
const char *run_id(const struct run *run);
/* Its ref. */
const char *run_checkpoint(const struct run *run);

/*
 * Uses a tool, by its name or its function name, and appends the JSON value that it gives. `input` is unchecked text,
 * and `reason`, which may be NULL, is for whoever approves. A refusal or a failure leaves the run going, and its text
 * suits a model. STATUS_INTERRUPTED means that the run's job was cancelled, which stops the tool and withdraws an
 * approval.
 */
bool run_use(struct run *run, const char *tool, struct slice input, const char *reason, struct buffer *output,
             struct error *error);
/* Adds to the audit trail. `metadata` is a JSON object, or absent. */
bool run_audit(struct run *run, const char *action, struct slice metadata, struct error *error);

/* Stores the result, with the event run.completed. `metadata` is JSON, or absent. If that fails, so has the run. */
bool run_finish(struct run *run, struct slice text, struct slice metadata, struct error *error);
/* With the event run.failed. Does nothing to a run that has ended. */
void run_fail(struct run *run, const struct error *cause);
/* Fails a run that has not ended. Accepts NULL. */
void run_free(struct run *run);

/* For when the actor has attached: fails each stored run that nobody is working on any more. */
bool runs_recover(struct actor_job *job);
