/* What the libFuzzer targets share. */
#pragma once

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/scan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline struct slice input_of(const uint8_t *data, size_t size)
{
    return (struct slice){ (const char *)data, size };
}

/* 0 once the input is used up. */
static inline unsigned take_byte(struct slice *input)
{
    unsigned byte = input->size ? (unsigned char)input->data[0] : 0;
    *input = slice_after(*input, input->size > 0);
    return byte;
}

static inline struct slice take_piece(struct slice *input, size_t size_max)
{
    struct slice piece = slice_head(*input, size_max);
    *input = slice_after(*input, piece.size);
    return piece;
}

static inline struct json require_json(struct slice text)
{
    struct json value;
    enum scan_failure failure = scan_document(text, &value);
    assert(failure == SCAN_FINE);
    return value;
}
