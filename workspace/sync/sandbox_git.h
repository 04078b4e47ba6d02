/*
 * The .git that a sandbox gets, so that `git status` and `git diff` work: one commit, an index, and the objects of
 * that tree and no others. For an overlay's layer it holds only what the layer adds.
 */
#pragma once

#include <sys/stat.h>

#include "common/options.h"
#include "workspace/store/changes.h"

struct sandbox_git {
    struct objects *objects;
    const char *directory;
    bool shares_files; /* Large blobs may be hard links to the store's, as nothing can write to them. */
    git_index *index;
    struct buffer ids;
    struct arena arena;
};

#define SANDBOX_GIT_HEAD "ref: refs/heads/workspace\n"
#define SANDBOX_GIT_AUTO __attribute__((cleanup(sandbox_git_fini)))

/* Makes ROOT/.git. `below` is NULL, or the root of the layer that this one goes over. */
bool sandbox_git_begin(struct sandbox_git *git, const char *root, const char *below);
/* `status` is that of the file as it was written, and is not needed for a directory or a removal. */
bool sandbox_git_note(struct sandbox_git *git, const struct change *change, const struct stat *status);
bool sandbox_git_finish(struct sandbox_git *git, struct item tree);
void sandbox_git_fini(struct sandbox_git *git);
/* Writes ROOT/.git/info/exclude, so that git shows none of the paths. */
bool sandbox_git_hide(const char *root, struct words paths, struct error *error);
