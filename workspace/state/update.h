/*
 * The one way that a workspace changes. The objects are synced; then one compare-and-set moves the head, which carries
 * the log entry and the other keys to write; then those are written, the entry last. Whoever finds a head whose entry
 * is not in the log does that last part again. So a crash leaves the old state or the new, with its log.
 */
#pragma once

#include "workspace/state/workspace.h"

enum {
    LOG_WAIT_MS_MAX = 25000,
};

struct update {
    struct moment now; /* Its version is this operation's seq. */
    /* The run and the agent on whose behalf it is made, if any. Their locks do not stop it. */
    const char *run, *holder;

    /* These start as in the head. */
    struct item tree;
    struct json locks, origin;

    const char *type;     /* Left NULL, nothing happens. */
    struct buffer entry;  /* The log entry, as an open object. */
    struct buffer writes; /* See update_write. */
};

/* Works out an update from workspace->head, and adds to the job's result. It may be run several times. */
typedef bool update_planner(struct workspace *workspace, struct update *update, void *context);

bool head_load(struct workspace *workspace);
/* Waits up to `wait_ms` for locks that are in the way. Afterwards workspace->head is the new one. */
bool workspace_update(struct workspace *workspace, update_planner *plan, void *context, uint64_t wait_ms);
/* Sets a key along with the head, or with an absent value deletes it. */
bool update_write(struct workspace *workspace, struct update *update, const char *key, struct json value);
/* Lists in the entry what differs from the head, unless that is a lot. Without a list, every watcher hears of it. */
bool update_list_paths(struct workspace *workspace, struct update *update);

/* A key that update_write wrote; absent if there is none. */
bool workspace_get(struct workspace *workspace, const char *key, struct json *value);
/* The values of those with a prefix, oldest first. */
bool workspace_get_all(struct workspace *workspace, const char *prefix, struct json *values);
/* The result of topic.read on the log. */
bool workspace_read_log(struct workspace *workspace, struct number after, uint64_t limit, uint64_t wait_ms,
                        struct json *page);
