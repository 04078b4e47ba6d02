/*
 * Locks on subtrees, kept in the head. One stops every change below its path but its owner's: whoever shows its token,
 * the agent that holds it, or the run that took it. A run's lock lasts as long as the run, and spares private paths.
 */
#pragma once

#include "workspace/state/update.h"

struct lock {
    const char *path, *token, *holder, *run; /* The last three are "" if they do not apply. */
    uint64_t expires_ms;                     /* 0 for a run's. */
};

/* Those that have not expired, as a buffer of struct lock. */
void locks_read(struct workspace *workspace, struct json stored, struct buffer *locks);
bool locks_write(struct workspace *workspace, struct update *update, const struct buffer *locks);
/* Without its token. */
void lock_emit(const struct lock *lock, struct buffer *out);

/* STATUS_LOCKED if it meets another. */
bool locks_add(struct workspace *workspace, struct update *update, struct lock lock);
bool locks_release_run(struct workspace *workspace, struct update *update, const char *run);
bool locks_check_update(struct workspace *workspace, const struct update *update);
