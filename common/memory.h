/* Allocation, with one policy for running out. */
#pragma once

#include "common/slice.h"

/*
 * From this call on, running out of memory aborts, so callers need no check. Shoal's programs all start with it: what
 * the broker has confirmed is in Redis, so a restart loses nothing, while a half-applied change could.
 * libshoal never calls it. There the functions below return NULL, and the host decides.
 */
void memory_abort_when_exhausted(void);

void *memory_zeroed(size_t size);
void *memory_resize(void *block, size_t size);

/* A NUL-terminated copy that the caller frees with slice_free. An absent slice stays absent. */
struct slice slice_copy(struct slice slice);
void slice_free(struct slice *slice);
void slice_replace(struct slice *owned, struct slice value);

/* Blocks that are freed together. Zeroed is empty. */
struct arena {
    struct arena_block *blocks;
};

#define ARENA_AUTO __attribute__((cleanup(arena_fini)))

void *arena_zeroed(struct arena *arena, size_t size);
char *arena_text(struct arena *arena, struct slice text);
char *arena_format(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
void arena_fini(struct arena *arena);
