/*
 * A provider is somewhere to compute. It brings a supervisor to life in a sandbox, and the supervisor does the rest in
 * the same way everywhere. Callers ask what a provider can do, never what it is called.
 */
#pragma once

#include "common/sandbox_files.h"
#include "providers/plan.h"

enum {
    SANDBOX_ID_SIZE = 16, /* Hexadecimal digits. */
    /* For an exec that is answered in one piece: less than the broker waits for any job. */
    EXEC_TIMEOUT_MAX_MS = 50 * 60 * 1000,
};

enum capability {
    CAN_STREAM = 1 << 0,
    CAN_OPEN_TERMINAL = 1 << 1,
    CAN_EXPOSE = 1 << 2,
    CAN_SLEEP = 1 << 3,
    CAN_SNAPSHOT = 1 << 4,
    CAN_KEEP_VOLUMES = 1 << 5,
    CAN_ISOLATE = 1 << 6, /* Its own files, user and loopback: images, mounts and skills need it. */
    CAN_LIMIT = 1 << 7,
    CAN_SWITCH_USERS = 1 << 8,
    CAN_TAKE_WORKSPACE = 1 << 9,
    CAN_SYNC_LIVE = 1 << 10,
    CAN_CLOSE_NETWORK = 1 << 11,
    CAN_PUBLISH_PORTS = 1 << 12,
    CAN_RUN_REMOTELY = 1 << 13, /* On a service's machine, which has none of this one's files. */
};

/* How a workspace gets into a sandbox. */
enum sync_form {
    SYNC_OVERLAY,
    SYNC_COPY,
    SYNC_ARCHIVES, /* Through the supervisor. */
};

struct file_sink;
struct launch;
struct order;
struct sandbox;
struct shelved;
struct sweep;
struct vendor;

/* Everything here may block, and all but `prepare` may be NULL. */
struct provider {
    const char *name;
    unsigned capabilities;
    bool (*prepare)(struct launch *launch, struct error *error);
    /* Refuses what its capabilities are too coarse to rule out. It does no I/O. */
    bool (*accepts)(const struct provider *provider, const struct plan *plan, struct error *error);
    /* For a provider that has no wrapper: starts the supervisor once the monitor waits for it. Safe to repeat. */
    bool (*start)(const struct sandbox *sandbox, const struct order *order, struct error *error);
    /* The cause of a failed start and what to do about it, from what the wrapper printed; or NULL. */
    const char *(*advise)(const char *complaint);
    /* These two are for an attempt whose monitor has gone. Releasing is safe to repeat, even if it never started. */
    bool (*ran_out_of_memory)(const struct sandbox *sandbox);
    bool (*release)(const struct sandbox *sandbox, struct error *error);

    /* With CAN_TAKE_WORKSPACE. The second is for SYNC_ARCHIVES once the supervisor has gone, and finishes the sink. */
    enum sync_form (*sync_form)(const struct launch *launch);
    bool (*read_workspace)(const struct sandbox *sandbox, struct file_sink *sink, struct error *error);

    /* With CAN_PUBLISH_PORTS: a URL that anyone can reach, or NULL. */
    const char *(*publish_port)(const struct sandbox *sandbox, unsigned port, struct error *error);

    /* Each fills a place on the shelf. A snapshot's sandbox is held still meanwhile. */
    bool (*make_snapshot)(const struct sandbox *sandbox, const struct shelved *snapshot, struct error *error);
    bool (*make_volume)(const struct shelved *volume, struct error *error);
    /* Removes what either keeps outside its place. */
    bool (*discard)(const struct shelved *shelved, struct error *error);
    /* Looks for what this node made, and no directory of a sandbox accounts for. */
    bool (*sweep)(struct sweep *sweep, struct error *error);

    const struct vendor *vendor; /* With CAN_RUN_REMOTELY. */
};

/* Ends with NULL. The first is the default. */
extern const struct provider *const providers[];

/* NULL if there is none. */
const struct provider *provider_find(const char *name);
/* The named provider, or with NULL the default, if it can carry out the plan. */
const struct provider *provider_choose(const char *name, const struct plan *plan, struct error *error);
/* Fails with STATUS_UNSUPPORTED, naming the first of the capabilities that it lacks. */
bool provider_check(const struct provider *provider, unsigned capabilities, struct error *error);
/* How the sandbox will be less confined than one is by default, where the plan has not asked for that; or NULL. */
const char *provider_warning(const struct provider *provider, const struct plan *plan, struct arena *arena);
/* Adds {name, capabilities} as an element. */
void provider_describe(const struct provider *provider, struct buffer *out);
