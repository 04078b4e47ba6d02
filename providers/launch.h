/* One attempt on its way to running. */
#pragma once

#include "common/actor.h"
#include "common/process.h"
#include "providers/sandbox.h"
#include "providers/shelf.h"

/* What the broker asks for. */
struct order {
    const char *session_id, *name, *url;
    const char *token; /* Empty for a sandbox that is no agent, and is given no way to the broker. */
    const struct provider *provider;
    struct plan plan;
    uint64_t log_bytes, deadline_ms, idle_ms;
    bool refuses_links;     /* An agent has had the chance to put a link in a mount's path. */
    struct actor_job *job;  /* NULL in a trial. */
    const char *public_url; /* At which another machine can reach the broker; or NULL. */
};

/* A path of the host's, or a volume, as the sandbox is to see it. */
struct shown {
    struct mount mount;
    const char *volume; /* Its name, if it is one; `mount.host` is then where the shelf has room for its files. */
    bool is_the_users;  /* From the plan's mounts, so launch_open_mount has to check it. */
};

struct launch {
    struct arena *arena;
    const struct sandbox *sandbox;
    const struct order *order;
    const struct plan *plan;
    const char *agent_program; /* shoal-agent, on the host. */
    const char *files;         /* The attempt's own directory on the host. */
    struct buffer shown;       /* Of struct shown, outermost first. */
    struct shelved snapshot;   /* To start from, if it has a name. */
    const char *image;         /* The plan's, or the snapshot's. */
    bool is_repeated;          /* An actor that died got part of the way. */

    /* The workspace: a directory of the host's, which is the upper one if there are layers; or else files to wait for.
     */
    const char *workspace;
    struct words workspace_layers;
    bool awaits_files;

    /* The provider fills in these. */
    struct words monitor_options;
    struct words wrapper;     /* Runs shoal-agent, which is its last word, in the sandbox. */
    struct words environment; /* The image's. */
    const char *path, *working_directory;
    const char *user;   /* Whom the supervisor is to run the command as. */
    struct words owned; /* Directories that it is to make, and give to that user. */
    struct words oom_counters;

    int descriptors[PROCESS_DESCRIPTORS_MAX];
    int descriptor_count;
    struct words identity; /* Variables that the plan's own cannot replace. */
    struct buffer forwards;
};

/* Returns once the command runs, or once the attempt has an ending that says why it does not. */
bool sandbox_start(const struct sandbox *sandbox, const struct order *order, struct error *error);
/* Fails if the ending says that the attempt could not start, with why and with the provider's advice. */
bool sandbox_check_started(const struct sandbox *sandbox, const struct provider *provider, struct error *error);
/* Where shoal-agent is: $SHOAL_AGENT_PROGRAM, beside this program, or on the PATH. */
const char *sandbox_find_agent_program(struct arena *arena, struct error *error);
/* Runs a trivial command exactly as a spawn would, in a scratch directory. */
bool provider_try(const struct provider *provider, struct resources resources, struct error *error);

/* Takes a descriptor, and returns the number under which the wrapper and the supervisor will have it. */
int launch_pass(struct launch *launch, int descriptor);
/* Opens the host's side of a mount that the user asked for, and gives its real path; -1 if it may not be shown. */
int launch_open_mount(const struct launch *launch, const struct mount *mount, const char **real, struct error *error);
/* Whether the sandbox has a network namespace of its own. */
bool launch_has_own_network(const struct launch *launch);

/* The steps of sandbox_start: launch_files.c, launch_network.c and launch_agent.c. */
bool launch_gather_files(struct launch *launch, struct words *skills, struct error *error);
bool launch_open_network(struct launch *launch, struct error *error);
bool launch_provide_agent(struct launch *launch, struct error *error);
/* Part of the first. One that cannot be fetched is only a warning in the log of the sandbox. */
void launch_show_repositories(struct launch *launch, struct words *skills);

/* What the steps share. */
void launch_set_variable(struct launch *launch, const char *name, const char *value);
void launch_show(struct launch *launch, struct shown shown);
/* Read-only. */
void launch_show_own(struct launch *launch, const char *host, const char *guest);
/* Refuses a place that the sandbox needs for itself. */
bool launch_show_asked(struct launch *launch, struct shown shown, struct error *error);
