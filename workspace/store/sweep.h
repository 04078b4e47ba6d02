/* Collecting the objects that no tree in use holds. Nobody else may be using the objects meanwhile. */
#pragma once

#include "common/table.h"
#include "workspace/store/objects.h"

struct sweep {
    struct objects *objects;
    struct table seen;
    struct arena arena;
    uint64_t dead_count, dead_bytes; /* Before compression. */
};

#define SWEEP_AUTO __attribute__((cleanup(sweep_fini)))

void sweep_init(struct sweep *sweep, struct objects *objects);
void sweep_fini(struct sweep *sweep);
/* Keeps an item and all below it. */
bool sweep_mark(struct sweep *sweep, struct item item);
bool sweep_is_marked(const struct sweep *sweep, const git_oid *id);
/* Counts the rest and, unless it is a dry run, removes it with whatever crashed jobs left. */
bool sweep_finish(struct sweep *sweep, bool is_dry_run);
