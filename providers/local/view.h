/* The file system that a local sandbox sees, as arguments of bubblewrap. */
#pragma once

#include "providers/launch.h"

/* In an attempt's files: all that the sandbox has written, outside its mounts. A snapshot is a copy of it. */
#define KEPT_DIRECTORY "kept"
#define GUEST_HOME "/tmp/home"

#define WRAP(launch, ...) WORDS_ADD(&(launch)->wrapper, (launch)->arena, __VA_ARGS__)

/* `user` is the one that /etc/passwd is to have; NULL leaves the image's own. */
bool view_build(struct launch *launch, const char *user, unsigned user_id, struct error *error);
/* Whether bubblewrap can mount overlays, and the data directory can hold their upper layers. */
bool view_has_overlays(const struct launch *launch);
