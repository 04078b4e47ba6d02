/* What a WebSocket client sends, however it is cut into reads and fragments, as whole messages and control frames. */
#pragma once

#include "common/frame.h"

/* Zeroed is the start of a stream. Between messages it holds no memory. For programs: it assumes that there is some. */
struct frame_reader {
    struct buffer partial;   /* The frame that has partly arrived. */
    struct buffer fragments; /* The payloads so far of a message that comes in several frames. */
    bool is_in_message, is_partial_spent;
};

/* Bytes that have been read, which the reader unmasks where they lie and takes from the front. */
struct frame_input {
    char *data;
    size_t size;
};

/*
 * FRAME_READY gives a final frame, valid until the next call. FRAME_INCOMPLETE means that `input` is used up.
 * Nothing more can be read after any other result.
 */
enum frame_result frame_reader_next(struct frame_reader *reader, struct frame_input *input, size_t message_max,
                                    struct frame *frame);
void frame_reader_fini(struct frame_reader *reader);
