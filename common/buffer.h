/* A growing run of bytes. Zeroed is empty. Where memory can run out (memory.h), check `failed` once, at the end. */
#pragma once

#include "common/slice.h"

struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

#define BUFFER_AUTO __attribute__((cleanup(buffer_fini)))

void buffer_fini(struct buffer *buffer);
/* Empties the buffer, and gives its memory back if it has grown past `capacity_kept`. */
void buffer_reset(struct buffer *buffer, size_t capacity_kept);
char *buffer_grow(struct buffer *buffer, size_t count);
void buffer_drop_front(struct buffer *buffer, size_t count);
void buffer_format(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The content with a NUL after it; valid until the next change. */
const char *buffer_text(struct buffer *buffer);

/* Room for `count` more bytes, which the caller fills and then adds to `size`. NULL when out of memory. */
static inline char *buffer_reserve(struct buffer *buffer, size_t count)
{
    return buffer->capacity - buffer->size > count ? buffer->data + buffer->size : buffer_grow(buffer, count);
}

static inline void buffer_append_bytes(struct buffer *buffer, const void *bytes, size_t size)
{
    char *room = size ? buffer_reserve(buffer, size) : NULL;
    if (!room)
        return;
    memcpy(room, bytes, size);
    buffer->size += size;
}

static inline void buffer_append(struct buffer *buffer, struct slice slice)
{
    buffer_append_bytes(buffer, slice.data, slice.size);
}

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append_bytes(buffer, text, strlen(text));
}

static inline void buffer_append_byte(struct buffer *buffer, char byte)
{
    buffer_append_bytes(buffer, &byte, 1);
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){ buffer->data ? buffer->data : "", buffer->size };
}

/* A buffer also serves as an array of one type. */
#define BUFFER_PUSH(buffer, item) buffer_append_bytes(buffer, &(item), sizeof(__typeof__(item)))
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))
