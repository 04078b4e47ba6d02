/* The chunked coding of an HTTP request's body (RFC 9112, section 7.1). */
#pragma once

#include "common/buffer.h"

/* Zeroed is the start of a body. */
struct chunked {
    enum {
        CHUNKED_SIZE,
        CHUNKED_EXTENSION,
        CHUNKED_DATA,
        CHUNKED_DATA_END,
        CHUNKED_TRAILER,
        CHUNKED_DONE,
        CHUNKED_INVALID
    } state;
    size_t left, line_size;
    size_t ignored_size; /* Of extensions and trailers. */
    bool is_after_return;
};

/* Appends the data in `input` to `body`. Returns how much it took: less than all only after the end. */
size_t chunked_feed(struct chunked *decoder, struct slice input, struct buffer *body);
