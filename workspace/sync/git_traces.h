/*
 * Finding work that lies only in a sandbox's .git, which is not kept: a stash, or a branch that is not checked out.
 * That repository is a stranger's, so it is never opened as one. Its HEAD and the names of its reflogs say enough.
 */
#pragma once

#include "workspace/sync/capture.h"

#define GIT_TRACES_AUTO __attribute__((cleanup(git_traces_fini)))
#define GIT_HEAD_PATH ".git/HEAD"

enum {
    GIT_HEAD_SIZE_MAX = 1024,
};

/* Zeroed is empty. */
struct git_traces {
    char head[GIT_HEAD_SIZE_MAX + 1]; /* Empty if it is as the sandbox got it. */
    struct buffer refs;               /* Each with its NUL. */
};

void git_traces_fini(struct git_traces *traces);
/* Takes note of any file's path within the sandbox's directory. */
void git_traces_add(struct git_traces *traces, const char *path);
/* From the sandbox's directory, or its overlay's upper one. */
void git_traces_read(struct git_traces *traces, int directory);
void git_traces_report(const struct git_traces *traces, const struct capture *capture);
