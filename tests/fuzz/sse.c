/* A stream of server-sent events. The first byte sets how it is cut, which must make no difference. */
#include "common/sse.h"
#include "tests/fuzz/fuzz.h"

static void list_events(struct slice input, size_t piece_size, struct buffer *list)
{
    SSE_AUTO struct sse_reader reader = { 0 };
    while (input.size)
        for (struct slice piece = take_piece(&input, piece_size); sse_next(&reader, &piece);) {
            buffer_format(list, "%zu,%zu,%zu:", reader.name.size, reader.id.size, reader.data.size);
            buffer_append(list, buffer_slice(&reader.data));
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    size_t piece_size = 1 + take_byte(&input) % 32;
    BUFFER_AUTO struct buffer whole = { 0 }, in_pieces = { 0 };
    list_events(input, SIZE_MAX, &whole);
    list_events(input, piece_size, &in_pieces);
    assert(slice_equals(buffer_slice(&whole), buffer_slice(&in_pieces)));
    return 0;
}
