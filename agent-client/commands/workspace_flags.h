/* The options that only the `ws` commands have. */
#pragma once

#include "common/options.h"

struct workspace_flags {
    bool recursive, force, missing_ok, executable, patch, revoke, merge;
    const char *ref, *area, *agent, *lock, *path, *resolution, *git_branch, *message, *repository, *service;
    const char *source, *mode; /* For a spawn. */
    struct words readable, writable;
};
