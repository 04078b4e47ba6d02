/* A borrowed run of bytes. It may hold NUL and need not end with one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct slice {
    const char *data; /* NULL means absent, which differs from empty. */
    size_t size;
};

#define SLICE(literal) ((struct slice){ "" literal, sizeof(literal) - 1 })
#define NO_SLICE ((struct slice){ NULL, 0 })
/* The two arguments of "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data ? (slice).data : ""
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Accepts NULL, which gives an absent slice. */
static inline struct slice slice_of(const char *text)
{
    return (struct slice){ text, text ? strlen(text) : 0 };
}

/* Small enough to inline only where speed matters more than size, and there the compiler has to be told. */
#ifdef __OPTIMIZE_SIZE__
#define HOT_INLINE inline
#else
#define HOT_INLINE __attribute__((always_inline)) inline
#endif

static HOT_INLINE bool slice_equals(struct slice left, struct slice right)
{
    size_t size = left.size;
    if (size != right.size || !size)
        return size == right.size;
#ifndef __OPTIMIZE_SIZE__
    /* Names are short. Two comparisons of fixed size, which may overlap, cost less than a call. */
    if (size >= 8 && size <= 16)
        return memcmp(left.data, right.data, 8) == 0 && memcmp(left.data + size - 8, right.data + size - 8, 8) == 0;
    if (size >= 4 && size < 8)
        return memcmp(left.data, right.data, 4) == 0 && memcmp(left.data + size - 4, right.data + size - 4, 4) == 0;
    if (size < 4)
        return left.data[0] == right.data[0] && left.data[size / 2] == right.data[size / 2] &&
               left.data[size - 1] == right.data[size - 1];
#endif
    return memcmp(left.data, right.data, size) == 0;
}

/* Copies the bytes to `at`, and returns the end. Short runs are two moves of fixed size, for the same reason. */
static HOT_INLINE char *slice_put(char *at, struct slice bytes)
{
    size_t size = bytes.size;
    if (size > 16) {
        memcpy(at, bytes.data, size);
    } else if (size >= 8) {
        memcpy(at, bytes.data, 8);
        memcpy(at + size - 8, bytes.data + size - 8, 8);
    } else if (size >= 4) {
        memcpy(at, bytes.data, 4);
        memcpy(at + size - 4, bytes.data + size - 4, 4);
    } else if (size) {
        at[0] = bytes.data[0];
        at[size / 2] = bytes.data[size / 2];
        at[size - 1] = bytes.data[size - 1];
    }
    return at + size;
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equals(slice, slice_of(text));
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice.size >= prefix.size && slice_equals((struct slice){ slice.data, prefix.size }, prefix);
}

static inline struct slice slice_after(struct slice slice, size_t count)
{
    return count ? (struct slice){ slice.data + count, slice.size - count } : slice;
}

static inline struct slice slice_head(struct slice slice, size_t size_max)
{
    return (struct slice){ slice.data, slice.size < size_max ? slice.size : size_max };
}

/* Returns what precedes the first separator, and leaves what follows it in `rest`: absent after the last piece. */
static inline struct slice slice_split(struct slice *rest, char separator)
{
    struct slice piece = *rest;
    const char *found = piece.size ? memchr(piece.data, separator, piece.size) : NULL;
    if (found)
        piece.size = (size_t)(found - piece.data);
    *rest = found ? slice_after(*rest, piece.size + 1) : NO_SLICE;
    return piece;
}

static inline bool is_white_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static inline struct slice slice_trimmed(struct slice slice)
{
    while (slice.size && is_white_space(slice.data[0]))
        slice = slice_after(slice, 1);
    while (slice.size && is_white_space(slice.data[slice.size - 1]))
        slice.size--;
    return slice;
}

/* Whether `item` is one of the pieces between separators. */
static inline bool slice_lists(struct slice list, char separator, struct slice item)
{
    while (list.size)
        if (slice_equals(slice_split(&list, separator), item))
            return true;
    return false;
}
