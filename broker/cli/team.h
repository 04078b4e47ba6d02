/* A team file: agents, a starting context and queues. It is checked whole before anything starts. */
#pragma once

#include "agent-client/commands/task_list.h"
#include "broker/cli/a2a_commands.h"
#include "broker/cli/projects.h"
#include "broker/document.h"

struct team_queue {
    const char *name;
    struct task_list tasks;
};

struct team_remote {
    struct remote_agent agent;
    const struct node *place;
};

struct team_publication {
    const char *name, *description;
};

struct team {
    struct document document;
    struct buffer agents;       /* A JSON array, for session.spawnTeam. */
    struct buffer agent_nodes;  /* Of const struct node *: where each of them is in the file. */
    struct buffer remotes;      /* Of struct team_remote. */
    struct buffer publications; /* Of struct team_publication. */
    const struct node *context; /* A mapping, or NULL. */
    struct buffer queues;       /* Of struct team_queue. */
    struct agent_flags limits;  /* The session's. */
};

/* `overrides` are spawn flags for every agent, from the command line. Call team_fini even if it fails. */
bool team_load(struct team *team, const char *path, const struct flags *overrides, struct projects *projects,
               struct arena *arena, struct error *error);
void team_fini(struct team *team);
