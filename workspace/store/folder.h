/* One directory of a tree, in memory. Unlike git's index, it can be empty. */
#pragma once

#include "workspace/store/objects.h"

#define FOLDER_AUTO __attribute__((cleanup(folder_fini)))

struct folder_entry {
    const char *name;
    struct item item;
};

/* Zeroed is empty. */
struct folder {
    struct buffer entries;
    struct arena names;
    git_tree *tree;
    size_t cursor;
};

/* In order of name. Anything but a directory gives an empty folder. */
bool folder_load(struct folder *folder, struct objects *objects, struct item item);
void folder_fini(struct folder *folder);
/* Copies the name. Ignores an absent item. */
void folder_add(struct folder *folder, const char *name, struct item item);
void folder_sort(struct folder *folder);
/* In a folder that is in order; NULL if there is none. */
struct folder_entry *folder_find(const struct folder *folder, const char *name);
/* Leaves the entries in git's order. */
bool folder_save(struct folder *folder, struct objects *objects, struct item *item);

static inline size_t folder_count(const struct folder *folder)
{
    return BUFFER_COUNT(&folder->entries, struct folder_entry);
}

static inline struct folder_entry *folder_at(const struct folder *folder, size_t index)
{
    return &BUFFER_ITEMS(&folder->entries, struct folder_entry)[index];
}

/* Steps through folders side by side: the next name in any of them, or NULL, and what each has under it. */
const char *folders_next(struct folder *const *folders, size_t count, struct item *items);
/* What lies at a path below `root`; absent if nothing does. Links are not followed. */
bool item_at(struct objects *objects, struct item root, const char *path, struct item *item);
