/* An agent's rights in a workspace. They come from the broker's `caller`, which no client can set, and from Redis. */
#pragma once

#include "workspace/state/workspace.h"

/* Refuses an agent that has no grant. */
bool access_load(struct workspace *workspace);
/* The key of an agent's stored grant, from an object with sessionId and agent. */
const char *access_key(struct json agent, struct arena *arena);
bool access_may_read(const struct access *access, const char *path);
/* Also true of the directories on the way to what it may read. */
bool access_may_see(const struct access *access, const char *path, bool is_directory);
bool access_check_read(struct workspace *workspace, const char *path);
bool access_check_write(struct workspace *workspace, const char *path);
/* Reads a path of the inputs. With `area`, it is taken within that area of the caller, or of `agent`. */
bool access_path(struct workspace *workspace, const struct inputs *inputs, struct json string, const char *what,
                 const char **path);

/*
 * The agents' areas and Shoal's own directory are private: no sandbox and no git branch gets them, unless the imported
 * project has such a path itself.
 */
bool private_covers(const char *path);
/* Makes the private paths of `tree` what they are in `source`. An empty source removes them. */
bool private_copy(struct workspace *workspace, struct item source, struct item *tree);
/* The directory at `path` as a sandbox gets it. A missing one is empty. */
bool private_view(struct workspace *workspace, struct item root, const char *path, struct item *view);
