/* fs9, the files in a db9 database, reached by SQL through a service. Paths are like the workspace's. All this blocks.
 */
#pragma once

#include "workspace/state/workspace.h"

enum {
    FS9_FILE_SIZE_MAX = 100 << 20, /* db9's own. */
};

struct fs9 {
    struct workspace *workspace; /* For its job and its error. */
    const char *service;
};

struct fs9_entry {
    const char *path;
    bool is_directory, is_file; /* It may be neither. */
    uint64_t size;
};

/* service.sql, with the actor's rights. `more` is further members of the parameters, each after a comma. */
bool service_ask(struct actor_job *job, const char *service, struct slice sql, const char *more, struct json *result);

/* Before anything else. */
bool fs9_open(const struct fs9 *fs9);
/* A buffer of struct fs9_entry, in the workspace's arena. */
bool fs9_list(const struct fs9 *fs9, const char *directory, struct buffer *entries);
/* Appends exactly so many bytes from an offset. */
bool fs9_read(const struct fs9 *fs9, const char *path, uint64_t offset, uint64_t size, struct buffer *out);
/* Offset 0 replaces the file. Any other must be its size. */
bool fs9_write(const struct fs9 *fs9, const char *path, uint64_t offset, struct slice bytes);
bool fs9_make_directory(const struct fs9 *fs9, const char *path);
/* With all that is below it. */
bool fs9_remove(const struct fs9 *fs9, const char *path);
