#include "common/frame_reader.h"

#include "common/clock.h"

static struct slice take(struct frame_input *input, size_t size_max)
{
    struct slice taken = { input->data, lesser(input->size, size_max) };
    *input = (struct frame_input){ input->data + taken.size, input->size - taken.size };
    return taken;
}

/* Copies no more than this one frame, so that those after it are read in place again. */
static enum frame_result gather(struct frame_reader *reader, struct frame_input *input, size_t payload_max,
                                struct frame *frame)
{
    struct buffer *partial = &reader->partial;
    enum frame_result result;
    while ((result = frame_parse_masked(partial->data, partial->size, payload_max, frame)) == FRAME_INCOMPLETE &&
           input->size) {
        buffer_reserve(partial, frame->size - partial->size);
        buffer_append(partial, take(input, frame->size - partial->size));
    }
    reader->is_partial_spent = result != FRAME_INCOMPLETE;
    return result;
}

static enum frame_result next_frame(struct frame_reader *reader, struct frame_input *input, size_t payload_max,
                                    struct frame *frame)
{
    if (reader->is_partial_spent)
        buffer_fini(&reader->partial);
    reader->is_partial_spent = false;
    enum frame_result result =
        reader->partial.size ? FRAME_INCOMPLETE : frame_parse_masked(input->data, input->size, payload_max, frame);
    if (result == FRAME_READY)
        take(input, frame->size);
    return result == FRAME_INCOMPLETE ? gather(reader, input, payload_max, frame) : result;
}

HOT_INLINE enum frame_result frame_reader_next(struct frame_reader *reader, struct frame_input *input,
                                               size_t message_max, struct frame *frame)
{
    struct buffer *fragments = &reader->fragments;
    if (fragments->data && !reader->is_in_message)
        buffer_fini(fragments);
    for (;;) {
        enum frame_result result = next_frame(reader, input, message_max - lesser(message_max, fragments->size), frame);
        if (result != FRAME_READY || frame->opcode >= OPCODE_CLOSE)
            return result;
        if (reader->is_in_message != (frame->opcode == OPCODE_CONTINUATION))
            return FRAME_INVALID;
        if (frame->is_final && !reader->is_in_message)
            return FRAME_READY;
        buffer_append(fragments, frame->payload);
        reader->is_in_message = !frame->is_final;
        if (frame->is_final) {
            frame->payload = buffer_slice(fragments);
            return FRAME_READY;
        }
    }
}

void frame_reader_fini(struct frame_reader *reader)
{
    buffer_fini(&reader->partial);
    buffer_fini(&reader->fragments);
    *reader = (struct frame_reader){ 0 };
}
