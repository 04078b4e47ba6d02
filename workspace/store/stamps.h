/*
 * Versions and times, which git's trees lack. A path's version is the number of the operation that last changed it, so
 * it never repeats, whatever is removed or rolled back.
 *
 * They form a second tree beside the files. Each entry is a directory whose name is a file's name and then its stamp
 * in 64 hexadecimal digits. A file with no entry is as old as its parent, so a new subtree of any size takes one entry.
 */
#pragma once

#include "workspace/store/changes.h"
#include "workspace/store/folder.h"

struct moment {
    uint64_t version, time_ms;
};

struct stamp {
    struct moment created, modified;
    struct item children;
};

/* The stamps of what a directory holds, to be read with stamps_find. */
bool stamps_load(struct folder *stamps, struct objects *objects, const struct stamp *directory);
struct stamp stamps_find(const struct folder *stamps, const struct stamp *directory, const char *name);
/* The stamp of a path that exists. */
bool stamp_at(struct objects *objects, struct stamp root, const char *path, struct stamp *stamp);
/* Brings the stamp of `before`, which differs from `after`, up to date. */
bool stamp_advance(struct objects *objects, struct stamp *stamp, struct item before, struct item after,
                   struct moment now);
