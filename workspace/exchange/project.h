/* A user's directory, and the git repository that it may lie in. */
#pragma once

#include "workspace/sync/capture.h"

struct project {
    const char *directory;
    struct item tree; /* The files, with the content of submodules. */

    /* Without a repository the rest is absent. */
    const char *repository; /* Its working directory. */
    const char *prefix;     /* Of `directory` in that. */
    const char *commit;     /* NULL before the first. */
    struct item kept; /* What git has but `tree` cannot show: submodules, and files that were not there to read. */
    uint64_t ignored_count;
};

/* Reads `project->directory` and fills in the rest. It writes nothing there, and leaves out `avoided`, a directory. */
bool project_read(struct project *project, struct capture capture, const char *avoided, struct arena *arena);

struct git_export {
    struct objects *objects;
    struct report *report;
    struct item tree;
    const char *branch, *message;
    bool replaces;
    git_oid commit; /* The result. */
};

/* Commits a tree on top of the project's commit, as a branch. It touches no checkout and no index. */
bool project_export(const struct project *project, struct git_export *export);
/* Only whether the branch could be made now. */
bool project_check_export(const struct project *project, struct git_export *export);
