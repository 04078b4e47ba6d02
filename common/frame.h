/* WebSocket frames (RFC 6455, section 5), with no I/O. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

enum opcode {
    OPCODE_CONTINUATION = 0,
    OPCODE_TEXT = 1,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    OPCODE_PING = 9,
    OPCODE_PONG = 10,
};

enum close_code {
    CLOSE_NORMAL = 1000,
    CLOSE_GOING_AWAY = 1001,
    CLOSE_PROTOCOL_ERROR = 1002,
    CLOSE_NOT_UTF8 = 1007,
    CLOSE_POLICY = 1008,
    CLOSE_TOO_LARGE = 1009,
    CLOSE_TRY_LATER = 1013,
};

struct frame {
    enum opcode opcode;
    bool is_final;
    struct slice payload;
    size_t size; /* With its header. */
};

enum frame_result {
    FRAME_READY,
    FRAME_INCOMPLETE,
    FRAME_INVALID,
    FRAME_TOO_LARGE,
};

/*
 * Reads the server's frame at the start of `input`. A data frame with more than `payload_max` bytes is too large from
 * its header alone. Of an incomplete frame only `size` is set: to the bytes that it takes to learn more.
 */
enum frame_result frame_parse(struct slice input, size_t payload_max, struct frame *frame);
/* The same for a client's frame. One that is ready has been unmasked where it lies, so it can be read only once. */
enum frame_result frame_parse_masked(char *input, size_t size, size_t payload_max, struct frame *frame);
/* The header of a server's final frame; the caller appends the payload. */
void frame_append_header(struct buffer *out, enum opcode opcode, size_t payload_size);
/* A client's whole frame. */
void frame_append_masked(struct buffer *out, enum opcode opcode, struct slice payload, uint32_t mask);
