/*
 * The content of files, at any size in little memory. A large blob is a loose git object whose zlib stream is not
 * compressed, so that any part of it can be read at once; libgit2's own stream would map all of it.
 */
#pragma once

#include "workspace/store/objects.h"

#define BLOB_SIZE_MAX (16ull << 30)
#define BLOB_AUTO __attribute__((cleanup(blob_close)))

enum {
    BLOB_SMALL_SIZE_MAX = 4 << 20,
};

struct blob_source {
    /* Gives exactly the next `size` bytes, or sets the error. */
    bool (*fill)(void *context, char *out, size_t size, struct error *error);
    void *context;
    uint64_t size;
};

bool blob_add(struct objects *objects, struct blob_source source, git_oid *id);
bool blob_add_bytes(struct objects *objects, struct slice bytes, git_oid *id);
/* The next `size` bytes of a descriptor. STATUS_GAP if they cannot be read. */
bool blob_add_file(struct objects *objects, int descriptor, uint64_t size, git_oid *id);
bool blob_add_joined(struct objects *objects, const git_oid *first, const git_oid *second, git_oid *id);

/* Zeroed is closed. */
struct blob {
    struct objects *objects;
    uint64_t size;
    struct slice content; /* Absent for a large one. */
    git_odb_object *object;
    int file;
};

bool blob_size(struct objects *objects, const git_oid *id, uint64_t *size);
bool blob_open(struct blob *blob, struct objects *objects, const git_oid *id);
void blob_close(struct blob *blob);
bool blob_read(struct blob *blob, uint64_t offset, char *out, size_t size);
/* Appends all of it, for a caller that knows it to fit in memory. */
bool blob_read_all(struct objects *objects, const git_oid *id, struct buffer *out);
/* Hands all of it to `take`, piece by piece. `take` sets the error if it fails. */
bool blob_pour(struct blob *blob, bool (*take)(void *context, struct slice piece, struct error *error), void *context);
bool blob_write_to(struct blob *blob, int descriptor);
/* Whether it is small and holds no NUL, so that it can be searched, compared and merged by line. */
bool blob_is_text(const struct blob *blob);
/* Where a large blob lies below a home. */
const char *blob_path(const char *home, const git_oid *id, struct arena *arena);
