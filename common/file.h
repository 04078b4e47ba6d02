/* Whole files, directories and descriptors. Everything here blocks. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/error.h"

#define DESCRIPTOR_AUTO __attribute__((cleanup(descriptor_close)))

/* Accepts -1, and leaves it behind. Keeps errno. */
void descriptor_close(int *descriptor);
/* False with errno set. */
bool descriptor_write_all(int descriptor, struct slice bytes);
/* Appends what one read gives, and returns its result. */
ssize_t descriptor_read_some(int descriptor, struct buffer *out);
bool descriptor_read_all(int descriptor, size_t size_max, struct buffer *out, struct error *error);
/* A file in memory that holds `content`, positioned at its start; -1 with errno set. */
int descriptor_holding(struct slice content);

/* Paths are relative to `directory`, which may be AT_FDCWD. A missing file gives STATUS_NOT_FOUND. */
bool file_read(int directory, const char *path, size_t size_max, struct buffer *out, struct error *error);
/* With mode 0600; whole or not at all, and on disk when it returns. `directory` must be a real descriptor. */
bool file_replace(int directory, const char *name, struct slice content, struct error *error);
/* Makes the directory and its missing parents, with mode 0700. */
bool directory_make(const char *path, struct error *error);
/* Whether a canonical path is the canonical `directory` or lies below it. */
bool path_is_within(const char *path, const char *directory);
