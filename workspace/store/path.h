/* Paths within a workspace: bytes, with no slash at either end. The root is "". On the wire they start with a slash. */
#pragma once

#include "common/error.h"
#include "common/options.h"

enum {
    PATH_NAME_SIZE_MAX = 255,
    PATH_SIZE_MAX = 4095,
    PATH_DEPTH_MAX = 128,
};

/* Drops empty and "." segments. ".." drops the one before it, and stops at the root. */
const char *path_normalize(struct slice text, struct arena *arena);
/* Why nothing can be stored under a normal path, or NULL if it can. */
const char *path_fault(const char *path);
/* A caller's string, normalised and checked. An absent one is the root. `what` is for the error. */
bool path_read(struct json string, const char *what, const char **path, struct arena *arena, struct error *error);
bool paths_read(struct json list, const char *what, struct words *paths, struct arena *arena, struct error *error);
void path_emit(struct buffer *out, const char *key, const char *path);
void paths_emit(struct buffer *out, const char *key, struct words paths);

/* Whether some file system would take the name for ".git". */
bool path_name_is_git(struct slice name);
const char *path_join(const char *directory, const char *rest, struct arena *arena);
const char *path_name(const char *path);
/* Whether `path` is `directory` or lies below it. */
bool path_covers(const char *directory, const char *path);
bool paths_cover(struct words directories, const char *path);
/* Whether either covers the other. */
bool path_meets(const char *left, const char *right);
/* The order of a walk: by bytes, with a directory's content straight after it. */
int path_compare(const char *left, const char *right);

/* For a walk that keeps its path in a buffer. path_enter returns what path_leave takes. */
size_t path_enter(struct buffer *path, const char *name);
void path_leave(struct buffer *path, size_t size);
