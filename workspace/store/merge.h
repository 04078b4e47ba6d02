/* Three-way merging of trees, and of text by line. It only makes objects, so a merge that is given up leaves no trace.
 */
#pragma once

#include "workspace/store/objects.h"

struct conflict {
    const char *path;
    const char *kind; /* What the branch did: "added", "modified" or "removed". */
    struct item theirs;
};

struct merge {
    struct objects *objects;
    bool prefers_theirs;     /* Whose version a conflicting path gets. */
    bool is_by_file;         /* A file that both sides changed is a conflict, whichever lines they changed. */
    bool ignores_removals;   /* Theirs. */
    struct buffer conflicts; /* Of struct conflict, in order of path. */
    struct arena arena;
};

#define MERGE_AUTO __attribute__((cleanup(merge_fini)))

struct merge_sides {
    struct item base, ours, theirs;
};

/* `path` is where the three lie, for the conflicts. */
bool merge_trees(struct merge *merge, const char *path, struct merge_sides sides, struct item *merged);
void merge_fini(struct merge *merge);
