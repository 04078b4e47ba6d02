/*
 * One job's view of a workspace's git objects. What it adds gathers in memory, where it can read it, and is durable
 * once objects_flush has written it as a pack. Every function in this folder sets `error` when it fails.
 */
#pragma once

#include <git2.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/memory.h"

/* What a name in a tree stands for. Zeroed is absent. */
struct item {
    uint32_t mode;
    git_oid id;
};

enum {
    ITEM_DIRECTORY = GIT_FILEMODE_TREE,
    ITEM_FILE = GIT_FILEMODE_BLOB,
    ITEM_PROGRAM = GIT_FILEMODE_BLOB_EXECUTABLE,
    ITEM_LINK = GIT_FILEMODE_LINK,
    ITEM_SUBMODULE = GIT_FILEMODE_COMMIT,
};

#define NO_ITEM ((struct item){ 0 })
extern const struct item empty_directory;

static inline bool item_equals(struct item left, struct item right)
{
    return left.mode == right.mode && git_oid_equal(&left.id, &right.id);
}

static inline bool item_is_directory(struct item item)
{
    return item.mode == ITEM_DIRECTORY;
}

static inline bool item_is_file(struct item item)
{
    return item.mode == ITEM_FILE || item.mode == ITEM_PROGRAM;
}

static inline bool item_has_blob(struct item item)
{
    return item_is_file(item) || item.mode == ITEM_LINK;
}

struct objects {
    const char *home; /* The workspace's directory. */
    struct error *error;
    int cancelled; /* Readable when long work should give up; -1 for never. */
    struct arena arena;
    git_repository *repository;
    git_odb *database;
    git_odb_backend *pending;
    struct buffer pending_ids;
    size_t pending_bytes;
};

/* Lays out a new home, durably. Safe to repeat. */
bool objects_create(const char *home, struct error *error);
bool objects_exist_in(const char *home);
bool objects_open(struct objects *objects, const char *home, int cancelled, struct error *error);
/* The same view of a user's repository, given its working directory. It cannot add large blobs. */
bool objects_open_repository(struct objects *objects, const char *directory, int cancelled, struct error *error);
/* Only what is on disk, for what gathering in memory cannot do: listing, and streaming. Gives libgit2's result. */
int objects_open_disk(struct objects *objects, git_odb **database);
/* Drops what was not flushed. Accepts a zeroed one. */
void objects_close(struct objects *objects);

bool objects_has(struct objects *objects, const git_oid *id);
bool objects_add(struct objects *objects, git_object_t type, struct slice content, git_oid *id);
bool objects_flush(struct objects *objects);
/* Whether a libgit2 read that failed is worth another try: packs may have been joined under it. */
bool objects_may_retry(struct objects *objects, unsigned *tries);
bool objects_check_wanted(struct objects *objects);
/* A new path in the home's scratch directory. What a crash leaves there is collected. */
const char *objects_scratch_path(struct objects *objects, struct arena *arena);

const char *id_text(const git_oid *id, struct arena *arena);
/* Whether libgit2's result is a success; if not, sets the error to "cannot ACTION: " and libgit2's words. */
bool git_succeeded(int result, const char *action, struct error *error);
