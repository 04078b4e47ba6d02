/* A tree that is being changed. It reads and writes only the directories on the way to what changes. */
#pragma once

#include "common/options.h"
#include "common/table.h"
#include "workspace/store/objects.h"

#define DRAFT_AUTO __attribute__((cleanup(draft_fini)))

struct draft_node {
    struct table_entry entry;
    struct item item; /* While the node is open, the id is out of date. */
    bool is_open;
    struct table children;
};

/* Set `objects` and `root.item`, and leave the rest zeroed. */
struct draft {
    struct objects *objects;
    struct draft_node root;
    struct arena arena;
};

#define DRAFT_OF(store, tree) ((struct draft){ .objects = (store), .root.item = (tree) })

void draft_fini(struct draft *draft);
/* What lies at a path now. The path "" gives the finished tree. */
bool draft_get(struct draft *draft, const char *path, struct item *item);
/* The same, but cheaper, since a directory's id may be out of date. */
bool draft_peek(struct draft *draft, const char *path, struct item *item);
/* Makes missing parents; STATUS_PATH_CONFLICT if one is not a directory. An absent item removes what is there. */
bool draft_put(struct draft *draft, const char *path, struct item item);
/* Removes the directories above a path for as long as they are empty and `kept` does not have them. */
bool draft_prune(struct draft *draft, const char *path, struct item kept);

/* One draft_put on a finished tree. */
bool item_graft(struct objects *objects, struct item *root, const char *path, struct item item);
/* Makes each of the paths what it is in `source`, unless a file is in the way. Directories made only for them go. */
bool item_restore(struct objects *objects, struct item *root, struct words paths, struct item source);
