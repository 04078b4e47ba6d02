/* Whole trees of files that a sandbox may have made, or may be changing now. No link is ever followed within one. */
#pragma once

#include <dirent.h>

#include "common/error.h"

enum {
    TREE_DEPTH_MAX = 256, /* For a copy. */
};

#define LISTING_AUTO __attribute__((cleanup(listing_close)))

/* The directory `name` within `parent`, which may be AT_FDCWD, unless it is a link. NULL with errno set. */
DIR *listing_open(int parent, const char *name);
/* The next name besides "." and "..", or NULL. Both accept a listing that could not be opened. */
const char *listing_next(DIR *listing);
void listing_close(DIR **listing);

/* Whatever its depth and its modes. It stays on one file system. A missing tree is fine. */
bool tree_remove(const char *path, struct error *error);
/* To a new path. Keeps modes, times, holes and overlayfs's marks; sockets and devices are left out. */
bool tree_copy(const char *from, const char *to, struct error *error);
