/* What BoxLite sends on an execution's WebSocket. The first byte sets how it is cut, which must make no difference. */
#include "providers/boxlite/attachment.h"
#include "tests/fuzz/fuzz.h"

static bool read_all(struct attachment *attachment, struct slice input, size_t piece_size)
{
    struct error error;
    while (input.size)
        if (!attachment_read(attachment, take_piece(&input, piece_size), &error))
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    size_t piece_size = 1 + take_byte(&input) % 32;
    ATTACHMENT_AUTO struct attachment whole = { 0 }, in_pieces = { 0 };
    if (read_all(&whole, input, SIZE_MAX) && read_all(&in_pieces, input, piece_size))
        assert(slice_equals(buffer_slice(&whole.output), buffer_slice(&in_pieces.output)) &&
               whole.has_ended == in_pieces.has_ended && whole.exit_code == in_pieces.exit_code);
    return 0;
}
