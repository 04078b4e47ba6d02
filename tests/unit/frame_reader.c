#include "common/frame_reader.h"

#include "common/clock.h"
#include "tests/unit/fixture.h"

TestSuite(frame_reader, .fini = fixture_fini);

static void add_frame(struct buffer *stream, enum opcode opcode, bool is_final, struct slice payload)
{
    size_t start = stream->size;
    frame_append_masked(stream, opcode, payload, 0x9e3779b9u * (uint32_t)(start + 1));
    if (!is_final)
        stream->data[start] &= 0x7f;
}

/* Notes each payload in `heard`, a ping's after a question mark, and returns the result that ended the reading. */
static enum frame_result read_in_pieces(struct slice stream, size_t piece_size, size_t message_max,
                                        struct buffer *heard)
{
    struct frame_reader reader = { 0 };
    enum frame_result result = FRAME_INCOMPLETE;
    for (size_t size; result == FRAME_INCOMPLETE && (size = lesser(stream.size, piece_size));) {
        BUFFER_AUTO struct buffer piece = { 0 };
        buffer_append(&piece, slice_head(stream, size));
        stream = slice_after(stream, size);
        struct frame_input input = { piece.data, piece.size };
        for (struct frame frame; (result = frame_reader_next(&reader, &input, message_max, &frame)) == FRAME_READY;)
            buffer_format(heard, "%s%.*s;", frame.opcode == OPCODE_PING ? "?" : "", SLICE_ARGS(frame.payload));
    }
    cr_assert(result != FRAME_INCOMPLETE || (!reader.partial.data && !reader.fragments.data), "it kept memory");
    frame_reader_fini(&reader);
    return result;
}

Test(frame_reader, messages_are_the_same_wherever_reads_end)
{
    BUFFER_AUTO struct buffer stream = { 0 }, expected = { 0 };
    add_frame(&stream, OPCODE_TEXT, true, SLICE("whole"));
    add_frame(&stream, OPCODE_TEXT, true, SLICE(""));
    add_frame(&stream, OPCODE_BINARY, false, SLICE("in "));
    add_frame(&stream, OPCODE_PING, true, SLICE("between"));
    add_frame(&stream, OPCODE_CONTINUATION, false, SLICE(""));
    add_frame(&stream, OPCODE_CONTINUATION, true, SLICE("parts"));
    add_frame(&stream, OPCODE_TEXT, true, filler(200));
    buffer_format(&expected, "whole;;?between;in parts;%.*s;", SLICE_ARGS(filler(200)));
    for (size_t piece_size = 1; piece_size <= stream.size; piece_size++) {
        BUFFER_AUTO struct buffer heard = { 0 };
        cr_assert_eq(read_in_pieces(buffer_slice(&stream), piece_size, 200, &heard), FRAME_INCOMPLETE);
        cr_assert_str_eq(buffer_text(&heard), buffer_text(&expected), "in pieces of %zu", piece_size);
    }
}

Test(frame_reader, the_limit_counts_every_fragment_and_no_ping)
{
    BUFFER_AUTO struct buffer stream = { 0 }, heard = { 0 };
    add_frame(&stream, OPCODE_TEXT, false, SLICE("1234"));
    add_frame(&stream, OPCODE_PING, true, SLICE("a long ping"));
    add_frame(&stream, OPCODE_CONTINUATION, true, SLICE("56"));
    cr_assert_eq(read_in_pieces(buffer_slice(&stream), SIZE_MAX, 6, &heard), FRAME_INCOMPLETE);
    cr_assert_eq(read_in_pieces(buffer_slice(&stream), SIZE_MAX, 5, &heard), FRAME_TOO_LARGE);
    cr_assert_str_eq(buffer_text(&heard), "?a long ping;123456;?a long ping;");
}

Test(frame_reader, fragments_out_of_order_and_unmasked_frames_are_invalid)
{
    BUFFER_AUTO struct buffer headless = { 0 }, interrupted = { 0 }, heard = { 0 };
    add_frame(&headless, OPCODE_CONTINUATION, true, SLICE("x"));
    add_frame(&interrupted, OPCODE_TEXT, false, SLICE("x"));
    add_frame(&interrupted, OPCODE_TEXT, true, SLICE("y"));
    const struct slice streams[] = { buffer_slice(&headless), buffer_slice(&interrupted), SLICE("\x81\x01x") };
    for (size_t index = 0; index < COUNT_OF(streams); index++)
        cr_assert_eq(read_in_pieces(streams[index], SIZE_MAX, 100, &heard), FRAME_INVALID, "case %zu", index);
    cr_assert_eq(heard.size, 0);
}
