/* Walking what differs between two trees, at a cost that follows the difference. From nothing, that is all of a tree.
 */
#pragma once

#include "workspace/store/objects.h"

struct change {
    const char *path;
    struct item before, after;
};

enum walk_step {
    WALK_FAIL,
    WALK_ENTER, /* Go on, into the change if either side is a directory. */
    WALK_SKIP,
    WALK_STOP,
};

static inline enum walk_step walk_enter_if(bool succeeded)
{
    return succeeded ? WALK_ENTER : WALK_FAIL;
}

struct walk {
    struct objects *objects;
    enum walk_step (*visit)(void *context, const struct change *change);
    void *context;
    const char *start; /* If not NULL, what comes before this path is passed over. */
};

/* Visits a directory before its content, in the order of path_compare. The root, "", is not visited. */
bool changes_walk(const struct walk *walk, struct change top);
/* Counts changed files, links and empty directories, but not past `count_max`. */
bool changes_count(struct objects *objects, struct item before, struct item after, uint64_t count_max, uint64_t *count);
/* Refuses to put an item where a path in it would be too long or too deep. */
bool changes_check_fit(struct objects *objects, const char *path, struct item item);
