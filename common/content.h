/*
 * The content directory has workspaces, skills, transfers and kept logs. It is the data directory itself, unless a link
 * there leads elsewhere. The broker makes that link, so an actor that runs apart needs no setting of its own.
 */
#pragma once

#include "common/memory.h"

/* It is there whenever other nodes may have a part in the content, even if it leads back to the data directory. */
#define CONTENT_LINK "content"

/* Canonical, if it existed when the broker started. */
const char *content_directory(const char *data_dir, struct arena *arena);
bool content_is_shared(const char *data_dir);
/* The content directory where that lies outside the data directory; else NULL. Sandboxes must see neither. */
const char *content_apart(const char *data_dir, struct arena *arena);
/* "data" or "content" if that directory is the canonical `path` or lies below it; else NULL. */
const char *private_directory_below(const char *data_dir, const char *path);
