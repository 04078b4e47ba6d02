/* One attempt's sandbox at a service, as this node has it on record. What the files of hosted/ share. */
#pragma once

#include "providers/hosted/hosted.h"
#include "providers/launch.h"

/* In the data directory, by provider, once it has been asked for a sandbox. Until then a sweep leaves it alone. */
#define USED_FILE "%s-used"
/* In an attempt's files. A bridge holds a shared lock on it, and ends if it is removed. */
#define BRIDGE_FILE FILES_DIRECTORY "/bridge"

enum {
    OUTPOST_KEY_SIZE = 16,
};

struct tenancy {
    struct remote remote;
    const struct sandbox *sandbox;
    char outpost_key[OUTPOST_KEY_SIZE + 1];
    struct json shipped; /* An array of {host, guest}: files to copy in before the command starts. */
};

#define TENANCY_AUTO __attribute__((cleanup(tenancy_fini)))

/* tenancy.c. For calls about no sandbox. Fails if the key is not set. */
bool remote_open(struct remote *remote, const struct provider *provider, const char *data_dir, struct arena *arena,
                 struct error *error);
/* With what the record says, if there is one. */
bool tenancy_open(struct tenancy *tenancy, const struct sandbox *sandbox, struct error *error);
void tenancy_fini(struct tenancy *tenancy);
/* The record exists from before the service is asked for the sandbox until that is known to be gone. */
const char *tenancy_path(const struct sandbox *sandbox);
bool tenancy_store(const struct tenancy *tenancy);
/* The sandbox that a `name` of this node's stands for; false for any other name. */
bool tenancy_identify(const struct remote *remote, const char *name, const char *data_dir, struct sandbox *sandbox);

/* install.c. Puts shoal-agent-remote in place. */
bool install_agent(struct tenancy *tenancy, const char *agent_program);
/* STATUS_NOT_FOUND if the program is no longer there. */
bool install_is_intact(struct tenancy *tenancy);
/* Starts an outpost under a new key in place of any other, and gives the variables that the image sets. */
bool install_outpost(struct tenancy *tenancy, struct words *environment);
/* `shoal-agent remote ACTION KEY`, as root if that can be had. */
struct words outpost_command(const struct tenancy *tenancy, const char *action, struct arena *arena);
/* An error that quotes the end of what a command printed. */
bool fail_exec(struct error *error, const struct remote_exec *exec, const char *what);

/* starting.c. Keeps what a driven agent needs for its next attempt, if it can still be had. */
void fetch_state(const struct sandbox *sandbox);
/* extras.c. The service's `id` and `name` of a volume or a snapshot. */
const char *shelved_fact(const struct shelved *shelved, const char *key);
