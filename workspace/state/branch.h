/* Named trees beside the head: branches, which hold work until it is merged, and checkpoints. */
#pragma once

#include "workspace/state/update.h"

#define BRANCH_PREFIX "branch/"
#define CHECKPOINT_PREFIX "checkpoint/"

enum branch_state {
    BRANCH_RUNNING,
    BRANCH_UNMERGED,
    BRANCH_MERGED,
};

enum consistency {
    MODE_BRANCH_MERGE,
    MODE_EXCLUSIVE_LOCK,
    MODE_NONE,
};

enum resolution {
    RESOLVE_FAIL,
    RESOLVE_WORKSPACE,
    RESOLVE_SANDBOX,
    RESOLVE_KEEP_BOTH,
};

extern const char *const mode_names[], *const resolution_names[];

/* Its trees are of the directory at `path`. */
struct branch {
    const char *name, *path, *holder;
    size_t state, mode, resolution;
    bool has_git, keeps_missing;
    struct item start;    /* What its sandbox was given. */
    struct item base;     /* What it has in common with the head. */
    struct item tree;     /* Its work, as last saved. */
    struct item offer;    /* The base that it will have once its sandbox has taken in others' changes. */
    struct item replaced; /* The head before a merge whose conflicts were resolved. */
    struct json injected;
    struct json origin;         /* For an import: the head's origin once it is merged. */
    struct json saved, outcome; /* The results of the last save and the last merge. */
};

/* Leaves the name NULL if there is none. */
bool branch_find(struct workspace *workspace, const char *name, struct branch *branch);
bool branch_require(struct workspace *workspace, const char *name, struct branch *branch);
bool branch_parse(struct workspace *workspace, struct json record, struct branch *branch);
bool branch_write(struct workspace *workspace, struct update *update, const struct branch *branch);
/* What callers are told, into an open object. */
void branch_emit(const struct branch *branch, struct buffer *out);
/* The head's tree with `part` for the branch's directory, even if a file has since taken the place of one above. */
bool branch_graft(struct workspace *workspace, const struct branch *branch, struct item part, struct item *tree);
/* Keeps other jobs off the branch until the descriptor is closed, and reads the head again. -1 on failure. */
int branch_hold(struct workspace *workspace, const char *name);
const char *branch_fingerprints(struct workspace *workspace, const char *name);
/* Lets go of what a run has on disk. */
void branch_release_files(struct workspace *workspace, const char *name);

/*
 * Merges it into the update's tree, all or nothing, and sets its `outcome`; `is_merged` is false if conflicts stopped
 * that. The caller writes the branch.
 */
bool branch_merge(struct workspace *workspace, struct update *update, struct branch *branch, bool *is_merged);
/* Adds conflicts and conflictCount for a buffer of struct conflict. `copies` is where keep-both put them, or NULL. */
void conflicts_emit(const struct branch *branch, const struct buffer *conflicts, const char *copies,
                    struct buffer *out);

/* At most one an update. Automatic ones are pruned by collection. `record` may be NULL. */
bool checkpoint_add(struct workspace *workspace, struct update *update, struct item tree, const char *label,
                    bool is_automatic, struct json *record);
/* The key of the checkpoint that a ref or an id names; NULL if it is neither. */
const char *checkpoint_key(const char *ref, struct arena *arena);
/* The whole tree for NULL or "current", "imported", a checkpoint, or "branch:", "base:", "start:" or "replaced:NAME".
 */
bool ref_resolve(struct workspace *workspace, const char *ref, struct item *tree);
