/* Whole files, directories and descriptors. Everything here blocks. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"

#define DESCRIPTOR_AUTO __attribute__((cleanup(descriptor_close)))

/* Accepts -1, and leaves it behind. Keeps errno. */
void descriptor_close(int *descriptor);
/* False with errno set. */
bool descriptor_write_all(int descriptor, struct slice bytes);
/* Appends what one read gives, and returns its result. */
ssize_t descriptor_read_some(int descriptor, struct buffer *out);
/* Until the one ends or either fails. */
void descriptor_copy(int from, int to);
bool descriptor_read_all(int descriptor, size_t size_max, struct buffer *out, struct error *error);
/* A file in memory that holds `content`, positioned at its start; -1 with errno set. */
int descriptor_holding(struct slice content);

/* Paths are relative to `directory`, which may be AT_FDCWD. A missing file gives STATUS_NOT_FOUND. */
bool file_read(int directory, const char *path, size_t size_max, struct buffer *out, struct error *error);
/* With mode 0600; whole or not at all, and on disk when it returns. `directory` must be a real descriptor. */
bool file_replace(int directory, const char *name, struct slice content, struct error *error);
/* Makes the directory and its missing parents, with mode 0700. */
bool directory_make(const char *path, struct error *error);
/* The same with mode 0755. */
bool directory_make_shared(const char *path, struct error *error);
bool directory_sync(const char *path, struct error *error);
/* Writes a small file in place, made with mode 0600 if it is missing; not synced. False with errno set. */
bool file_write(const char *path, struct slice content);
/* "ACTION PATH: errno's meaning", with STATUS_NOT_FOUND for a missing one. Returns false. */
bool fail_file(struct error *error, const char *action, const char *path);
/* Whether a cgroup's memory.events or memory.oom_control tells of a process that was killed for lack of memory. */
bool file_counts_oom_kills(const char *path);
/* The JSON in a small file, in the arena; absent if it is missing or is not JSON. */
struct json file_read_json(const char *path, struct arena *arena);
/* Whether a canonical path is the canonical `directory` or lies below it. */
bool path_is_within(const char *path, const char *directory);
/* By its text alone: with a leading slash, and no ".", ".." or empty name. The root itself, as NULL is too, gives "".
 */
const char *path_from_root(const char *path, struct arena *arena);
