/* Directories given in place of a workspace's name. Within a session, one directory is one workspace. */
#pragma once

#include "agent-client/commands/command.h"

struct project {
    const char *directory, *workspace, *git_branch;
};

struct projects {
    const char *session;
    struct buffer list; /* Of struct project. The caller frees it. */
    bool is_kept;       /* Somebody may go on with them, so projects_deliver deletes none. */
};

/* If the flags name a directory, notes it and puts its workspace's name there. Relative ones start at `base`, if any.
 */
bool projects_add(struct projects *projects, struct flags *flags, const char *base, struct arena *arena,
                  struct error *error);
/* Imports those that are not workspaces yet. The parameters must be empty. */
bool projects_import(struct invocation *invocation, const struct projects *projects);
/* The two together, for a command that starts one sandbox in the client's session or in none. */
bool project_prepare(struct invocation *invocation);
/* After a run: makes a git branch of each that has changes, says where the work is, and deletes what holds no more. */
bool projects_deliver(struct invocation *invocation, const struct projects *projects);
/* Instead of that: deletes them, whatever they hold. */
bool projects_discard(struct invocation *invocation, const struct projects *projects);
