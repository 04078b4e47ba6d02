/* What a sandbox is to run, and everything it is granted. */
#pragma once

#include "common/options.h"

enum {
    MOUNTS_MAX = 32,
    VOLUMES_MAX = 16,
    PORTS_MAX = 16,
    SECRETS_MAX = 64,
    SKILLS_MAX = 100,
    HOSTS_MAX = 256,
};

struct mount {
    const char *host, *guest; /* For a volume, `host` is its name. */
    bool is_read_only;
};

struct port {
    unsigned host, guest; /* Host port 0 is any free one. */
};

struct secret {
    const char *name, *value;
    const char *upstream; /* If set, the sandbox gets a placeholder, and the gateway adds the value. */
};

/* 0 is no limit. */
struct resources {
    uint64_t millicores, memory_mb, processes;
};

struct workspace_use {
    const char *name; /* NULL for none. */
    const char *path, *ref, *mode, *resolution;
    struct number deletes_missing;
};

/* Every text may be NULL, for the provider's own choice. */
struct plan {
    struct words command;     /* Empty for a sandbox that only takes execs. */
    struct words environment; /* NAME=VALUE */
    const char *directory, *image, *snapshot, *user;
    const char *network; /* "none" or "host" */
    struct words hosts, skills;
    struct resources resources;
    struct json driven;   /* For an agent with an adapter: what the broker made of that. No caller can give it. */
    struct json sidecar;  /* The same for a container: {program, repositories, branch}. */
    struct json services; /* And for services: a list of bindings, as in services/binding.h. */
    struct workspace_use workspace;
    struct mount mounts[MOUNTS_MAX], volumes[VOLUMES_MAX];
    struct port ports[PORTS_MAX];
    struct secret secrets[SECRETS_MAX];
    size_t mount_count, volume_count, port_count, secret_count;
};

/* From the members of an object for which plan_has_field is true. */
bool plan_read(struct json object, struct plan *plan, struct arena *arena, struct error *error);
bool plan_has_field(struct json key);
/* Adds an element that plan_read turns back into the same plan. */
void plan_emit(const struct plan *plan, struct buffer *out);
/* Adds, to an open object, the members that hold nothing secret and are worth showing. */
void plan_describe(const struct plan *plan, struct buffer *out);
/* Gives a sub-agent what it inherits, turns its mounts into the host's paths, and refuses what its parent lacks. */
bool plan_confine(struct plan *plan, const struct plan *parent, struct error *error);

/* It replaces one of the same name. */
bool plan_add_secret(struct plan *plan, struct secret secret, struct error *error);
struct words plan_secret_values(const struct plan *plan, struct arena *arena);
/* ANTHROPIC_API_KEY gives ANTHROPIC_BASE_URL, as the programs that read the one expect. */
const char *plan_url_variable(const char *name, struct arena *arena);

/* The branch of its workspace on which a sandbox works. */
const char *plan_branch_name(struct slice name, struct slice sandbox_id, struct arena *arena);

/* The mounts, and after them the volumes. */
static inline const struct mount *plan_mount_or_volume(const struct plan *plan, size_t index)
{
    return index < plan->mount_count ? &plan->mounts[index] : &plan->volumes[index - plan->mount_count];
}

static inline bool plan_has_host_network(const struct plan *plan)
{
    return slice_is(slice_of(plan->network), "host");
}

/* Also for an exec: an array of words, or a line for the shell; and an object of variables. */
bool plan_read_command(struct json json, struct words *command, struct arena *arena, struct error *error);
bool plan_read_environment(struct json object, struct words *environment, struct arena *arena, struct error *error);
/* For volumes, snapshots and users, whose names become parts of paths and URLs. */
bool check_plain_name(const char *name, const char *what, struct error *error);
