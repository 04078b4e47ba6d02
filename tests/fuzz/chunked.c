/* A chunked body. The first byte sets how it is cut, which must make no difference. */
#include "common/chunked.h"
#include "tests/fuzz/fuzz.h"

static unsigned decode(struct slice input, size_t piece_size, struct buffer *body)
{
    struct chunked decoder = { 0 };
    while (input.size)
        chunked_feed(&decoder, take_piece(&input, piece_size), body);
    return decoder.state;
}

static void check_round_trip(struct slice content, size_t chunk_size)
{
    BUFFER_AUTO struct buffer encoded = { 0 }, body = { 0 };
    for (struct slice rest = content, chunk = SLICE("first"); chunk.size;) {
        chunk = take_piece(&rest, chunk_size);
        buffer_format(&encoded, "%zx\r\n", chunk.size);
        buffer_append(&encoded, chunk);
        buffer_append_text(&encoded, "\r\n");
    }
    unsigned state = decode(buffer_slice(&encoded), SIZE_MAX, &body);
    assert(state == CHUNKED_DONE && slice_equals(buffer_slice(&body), content));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    size_t piece_size = 1 + take_byte(&input) % 32;
    BUFFER_AUTO struct buffer whole = { 0 }, in_pieces = { 0 };
    unsigned state = decode(input, SIZE_MAX, &whole), state_in_pieces = decode(input, piece_size, &in_pieces);
    assert(state == state_in_pieces && slice_equals(buffer_slice(&whole), buffer_slice(&in_pieces)));
    check_round_trip(input, piece_size);
    return 0;
}
