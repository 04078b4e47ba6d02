/*
 * Read-only checkouts that sandboxes share as the lower directories of their overlays. A tree near the last whole one
 * is a thin layer over it. They are a cache, never synced to disk, so those of an earlier boot are not used.
 *
 *   checkouts/SCOPE/LAYER/files   the content; a scope is one boot and one directory of the workspace
 *   checkouts/SCOPE/LAYER/pins    a file for each run that uses it
 *   checkouts/SCOPE/latest        a link to the last whole one, which stays without a pin
 */
#pragma once

#include "common/options.h"
#include "workspace/store/sweep.h"
#include "workspace/sync/report.h"

struct layers_request {
    struct objects *objects;
    struct report *report;
    const char *run, *path;
    struct item tree;
    bool has_git;
    struct words hidden; /* From git. */
};

/* Gives the directories, the lowest first. They stay until layers_release. */
bool layers_acquire(const struct layers_request *request, struct words *directories, struct arena *arena);
void layers_release(struct objects *objects, const char *run);
/* Removes those that no run uses, but for the latest of a tree that is still in use. */
bool layers_collect(struct objects *objects, const struct sweep *sweep);
