/* Writing a tree, or what turns one tree into another, out of the store. */
#pragma once

#include "workspace/sync/fingerprints.h"
#include "workspace/sync/report.h"
#include "workspace/sync/sandbox_git.h"

struct checkout {
    struct objects *objects;
    struct report *report;
    struct item before, after;         /* `before` is absent for a whole tree. */
    struct sandbox_git *git;           /* Optional. It must have begun, and is finished here. */
    struct fingerprints *fingerprints; /* Optional. Notes each file of a directory. */
};

/* Into a directory that has none of it. Removals become an overlay's whiteouts. */
bool checkout_directory(const struct checkout *checkout, const char *directory);
/* Paths that must be removed before the tar file is unpacked go to `removed`, if given, each with a NUL after it. */
bool checkout_tar(const struct checkout *checkout, int descriptor, struct buffer *removed);
bool directory_has_content(const char *directory);
