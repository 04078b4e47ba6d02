#include "common/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct arena_block {
    struct arena_block *next;
    max_align_t bytes[];
};

static bool aborts_when_exhausted;

void memory_abort_when_exhausted(void)
{
    aborts_when_exhausted = true;
}

static void *checked(void *block)
{
    if (!block && aborts_when_exhausted) {
        fputs("shoal: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1));
}

struct slice slice_copy(struct slice slice)
{
    char *copy = slice.data ? memory_resize(NULL, slice.size + 1) : NULL;
    if (!copy)
        return NO_SLICE;
    memcpy(copy, slice.data, slice.size);
    copy[slice.size] = '\0';
    return (struct slice){ copy, slice.size };
}

void slice_free(struct slice *slice)
{
    free((void *)slice->data);
    *slice = NO_SLICE;
}

void slice_replace(struct slice *owned, struct slice value)
{
    struct slice copy = slice_copy(value);
    slice_free(owned);
    *owned = copy;
}

void *arena_zeroed(struct arena *arena, size_t size)
{
    struct arena_block *block = memory_zeroed(sizeof *block + size);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

char *arena_text(struct arena *arena, struct slice text)
{
    char *copy = arena_zeroed(arena, text.size + 1);
    if (copy && text.size)
        memcpy(copy, text.data, text.size);
    return copy;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_zeroed(arena, size);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_fini(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
