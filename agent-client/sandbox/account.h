/* The users of a sandbox, by its own /etc/passwd. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/memory.h"

enum {
    GROUPS_MAX = 64,
};

struct account {
    uid_t user;
    gid_t group, groups[GROUPS_MAX];
    int group_count;
    const char *name, *home;
};

/* NAME or UID, with :GROUP or :GID if wanted. Empty text gives this process's own. */
bool account_find(const char *text, struct account *account, struct arena *arena, struct error *error);
/* Adds a user of that name, with the first free id from 1000. */
bool account_add(const char *name, struct error *error);
/* As process_plan's `prepare`. It does nothing for this process's own user. */
bool account_assume(const void *account);
/* Sets HOME, USER and LOGNAME; without `overwrites`, only those that are unset. */
void account_export(const struct account *account, bool overwrites);
