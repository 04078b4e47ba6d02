/*
 * Reading files from outside into a tree. They are a stranger's, and a directory may be changing: no link is followed,
 * and what cannot be stored is left out with a notice.
 */
#pragma once

#include <sys/stat.h>

#include "workspace/store/objects.h"
#include "workspace/store/path.h"
#include "workspace/sync/report.h"

struct capture {
    struct objects *objects;
    struct report *report;
    const char *path;      /* Where in the workspace the tree belongs, for the notices and the limits. */
    struct words excluded; /* Paths within the tree that are passed over without a notice. */
    bool has_git;          /* It is a sandbox's, so what lies only in its .git gets a notice. */

    /* For a directory only. */
    bool is_sandbox;          /* Not a user's, so a mode that forbids reading may be lifted for a moment. */
    bool is_overlay;          /* It is an overlay's upper directory, over `earlier`. */
    const char *fingerprints; /* The path of the cache. */
    /* Optional. Passes over more, by setting `is_wanted` to false. */
    bool (*filter)(void *context, const char *path, const struct stat *status, bool *is_wanted);
    void *context;
};

/* What cannot be read stays as it is in `earlier`. */
bool capture_directory(const struct capture *capture, const char *directory, struct item earlier, struct item *tree);
/* Lays a tar file, which may be compressed with gzip, over `tree`. One that is cut short is refused. */
bool capture_tar(const struct capture *capture, int descriptor, struct item *tree);
