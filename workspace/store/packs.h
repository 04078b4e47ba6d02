/* A workspace's pack files. */
#pragma once

#include "workspace/store/objects.h"

/* Writes the objects in a buffer of git_oid as one synced pack in HOME/objects/pack. `name` may be NULL. */
bool packs_write(struct objects *objects, const struct buffer *ids, const char *home, const char **name);
/* Joins small packs once there are many, so that a read does not slow down with each write. One caller at a time. */
bool packs_tidy(struct objects *objects);
/* Replaces all packs with one that holds `ids`. Nobody else may be using the objects. */
bool packs_replace(struct objects *objects, const struct buffer *ids);
