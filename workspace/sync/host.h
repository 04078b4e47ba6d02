/* What processes on one machine share: its identity, and locks on its files. */
#pragma once

#include "common/error.h"
#include "common/memory.h"

/* Differs after a restart of the machine. */
const char *host_boot_id(struct arena *arena);
/* Equal for two processes to which a path means the same: one boot, one root directory. */
const char *host_identity(struct arena *arena);
/* An advisory lock on a file, which is made if it is missing, or on a directory; -1 on failure. See flock(2). */
int host_lock(const char *path, int operation, struct error *error);
