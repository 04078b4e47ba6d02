/*
 * Which blob a file on disk held when it was last seen, so that only changed files are read again. A fingerprint has
 * the inode's change time, which no program can set. Losing the cache costs only time.
 */
#pragma once

#include <sys/stat.h>

#include "workspace/store/objects.h"

struct fingerprints {
    struct buffer known, seen;
};

#define FINGERPRINTS_AUTO __attribute__((cleanup(fingerprints_fini)))

/* A missing or damaged file leaves it empty. */
void fingerprints_load(struct fingerprints *fingerprints, const char *path);
void fingerprints_fini(struct fingerprints *fingerprints);
bool fingerprints_find(const struct fingerprints *fingerprints, const struct stat *status, git_oid *id);
/* Whether any change from now on would give the file another fingerprint. File times move in steps. */
bool fingerprint_is_settled(const struct stat *status);
/* Waits until that holds for what has just been written. */
void fingerprints_settle(void);
void fingerprints_note(struct fingerprints *fingerprints, const struct stat *status, const git_oid *id);
/* Writes what was noted. */
void fingerprints_save(struct fingerprints *fingerprints, const char *path);
