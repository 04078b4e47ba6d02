/* A client's bytes as the broker reads them. The first byte sets how they are cut, which must make no difference. */
#include "common/frame_reader.h"

#include "tests/fuzz/fuzz.h"

enum {
    MESSAGE_MAX = 300,
};

/* Returns false once nothing more can be read. */
static bool drain(struct frame_reader *reader, struct slice piece, struct buffer *heard)
{
    /* Of its exact size, so that the sanitizer sees a step past either end. */
    char *copy = memcpy(malloc(piece.size), piece.data, piece.size);
    struct frame_input input = { copy, piece.size };
    enum frame_result result;
    for (struct frame frame; (result = frame_reader_next(reader, &input, MESSAGE_MAX, &frame)) == FRAME_READY;) {
        assert(frame.is_final && frame.payload.size <= MESSAGE_MAX);
        BUFFER_PUSH(heard, frame.opcode);
        BUFFER_PUSH(heard, frame.payload.size);
        buffer_append(heard, frame.payload);
    }
    free(copy);
    if (result == FRAME_INCOMPLETE)
        assert(!input.size);
    else
        BUFFER_PUSH(heard, result);
    return result == FRAME_INCOMPLETE;
}

static void receive(struct slice stream, size_t piece_size, struct buffer *heard)
{
    struct frame_reader reader = { 0 };
    for (bool is_open = true; is_open && stream.size;)
        is_open = drain(&reader, take_piece(&stream, piece_size), heard);
    frame_reader_fini(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    unsigned choice = take_byte(&input);
    BUFFER_AUTO struct buffer whole = { 0 }, in_pieces = { 0 };
    receive(input, SIZE_MAX, &whole);
    receive(input, 1 + choice, &in_pieces);
    assert(slice_equals(buffer_slice(&whole), buffer_slice(&in_pieces)));
    return 0;
}
