/* The inside of a run, for the supervisor and the tools that come with it. */
#pragma once

#include "session/harness/supervisor/registry.h"
#include "session/harness/supervisor/subjob.h"
#include "session/harness/supervisor/supervisor.h"

#define RUNS_SPACE "@runs"
#define INDEX_PATH "/runs/index.jsonl"

enum {
    /* Of a tool's input, and of what it gives. */
    TOOL_DATA_SIZE_MAX = 8 << 20,
};

struct run {
    struct link live;
    struct actor_job *job;
    struct arena arena;
    struct run_plan plan; /* With its defaults, and without its input. */
    const char *agent, *checkpoint, *started_at;
    struct buffer trail; /* Lines of the audit trail that its audit.jsonl lacks so far. */
    struct buffer undo;  /* The elements of a JSON array. */
    int cancelled;       /* A copy of the one that the job had at the beginning. */
    bool has_ended, is_in_capsule;
};

/* run.c. A new run counts as ended until it has been stored, and can be enlisted unless one of its id is live. */
struct run *run_new(struct actor_job *job, const struct run_plan *plan, const char *agent);
bool run_enlist(struct run *run);
void run_tell(const struct run *run, const char *type, const char *label, const char *detail);
/* A descriptor that is readable while either of the two is; -1 with errno set. */
int descriptor_either(int first, int second);

/* recovery.c: what it takes to end a run after a crash. */
bool run_remember(const struct run *run, struct actor_job *job);
bool run_forget(const struct run *run, struct actor_job *job);
/* Adds a call, as for actor_ask_for, that ends what the present use starts. It may be made after that has ended. */
bool run_remember_undo(struct run *run, struct actor_job *job, struct slice caller, const char *method,
                       struct slice params);

/* run_files.c: each write is one transaction. */
const char *run_path(const struct run *run, const char *name, struct arena *arena);
bool run_write_start(struct run *run, struct actor_job *job);
bool run_write_input(struct run *run, struct actor_job *job, struct slice input);
bool run_write_result(struct run *run, struct actor_job *job, struct slice text, struct slice metadata);
bool run_write_failure(struct run *run, struct actor_job *job, const char *message);
bool run_write_trail(struct run *run, struct actor_job *job);
/* Whether it touches what only the supervisor may write, or another agent's files. No grant outweighs that. */
bool run_protects(const struct run *run, const struct requirement *requirement);

/* pruning.c: for a run that is about to end. Now and then it removes the files of old ones. */
void runs_prune(const struct run *run);

/* use.c: run_use, ended by another descriptor. */
bool run_use_until(struct run *run, int cancelled, const char *tool, struct slice input, const char *reason,
                   struct buffer *output, struct error *error);
/* approval.c: true once the person has approved. */
bool run_await_approval(struct tool_use *use, const char *reason);
/* audit.c: an entry about a use of a tool. `note`, which may be NULL, is stored as `reason`. */
bool run_audit_use(const struct tool_use *use, const char *action, const char *note, struct error *error);
bool run_read_audit(struct actor_job *job);
