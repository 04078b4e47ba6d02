/*
 * One job's hold on a workspace. Redis has the truth: the space "@workspaces" maps names to ids, and "@workspace.ID"
 * has the key "head", a key for each checkpoint, branch and grant, and the log as a topic. The objects are in
 * CONTENT/workspaces/ID. Jobs share no memory; they meet at locks on that directory, which a crash releases.
 */
#pragma once

#include "common/actor_state.h"
#include "common/emit.h"
#include "workspace/state/inputs.h"
#include "workspace/store/path.h"
#include "workspace/store/stamps.h"
#include "workspace/sync/report.h"

#define REGISTRY_SPACE "@workspaces"

struct head {
    uint64_t seq; /* Of the last operation. */
    uint64_t key_version;
    struct item tree;
    struct stamp stamp;
    struct json locks;
    struct json origin; /* What was last imported from a directory. */
    struct json entry, writes;
};

/* What the caller may do. */
struct access {
    const char *agent;  /* NULL for the API key and for actors, which may do everything. */
    const char *holder; /* The agent as "SESSION/NAME". */
    struct words readable, writable;
    struct json grant;
};

struct workspace {
    struct actor_job *job;
    struct error *error;
    struct arena *arena;
    struct buffer *result;
    struct json caller;
    struct inputs inputs;
    const char *name, *space, *home;
    int use_lock;
    struct objects objects;
    struct head head;
    struct access access;
    struct report report;
};

enum opening {
    OPEN_NOTHING, /* Only the parameters are read. */
    OPEN_LOG,     /* Without the objects, so that a long wait does not hold up collection. */
    OPEN_EXISTING,
    OPEN_OR_CREATE, /* An agent never creates one. */
    OPEN_ALONE,     /* Waits `wait` for every other job to leave, and keeps them out. Else STATUS_LOCKED. */
};

typedef bool workspace_method(struct workspace *workspace);
bool workspace_serve(struct actor_job *job, enum opening opening, workspace_method *method);
/* Defines job_NAME, an actor's method, from run_NAME. */
#define WORKSPACE_JOB(name, opening)                                                                                   \
    static bool job_##name(struct actor_job *job)                                                                      \
    {                                                                                                                  \
        return workspace_serve(job, opening, run_##name);                                                              \
    }

/* For a job that began with OPEN_NOTHING. Close it even if opening fails. */
bool workspace_open(struct workspace *workspace, const char *name, enum opening opening);
void workspace_close(struct workspace *workspace);
/* Safe to repeat after a crash, which leaves the workspace hidden. */
bool workspace_delete(struct workspace *workspace, const char *name, bool is_begun);

static inline bool workspace_path(struct workspace *workspace, struct json string, const char *what, const char **path)
{
    return path_read(string, what, path, workspace->arena, workspace->error);
}

/* Ends an object or a list, and gives it as JSON in the job's arena. */
struct json workspace_keep(struct workspace *workspace, struct buffer *open, char bracket);
/* A directory as its tree's id; an absent one adds nothing. */
void tree_emit(struct buffer *out, const char *key, struct item tree);
struct item tree_of(struct json object, const char *key);
