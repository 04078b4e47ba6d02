/* A server's bytes as the client reads them. The first byte sets how they are cut, which must make no difference. */
#include "agent-client/lib/wire.h"
#include "tests/fuzz/fuzz.h"

/* Returns false once the connection has closed. */
static bool drain(struct wire *wire, struct buffer *heard)
{
    struct slice message;
    struct error error;
    for (enum wire_event event; (event = wire_next(wire, &message, &error));) {
        BUFFER_PUSH(heard, event);
        if (event == WIRE_CLOSED)
            return false;
        if (event == WIRE_MESSAGE)
            buffer_append(heard, message);
    }
    /* As before a read from the socket. */
    buffer_drop_front(&wire->input, wire->parsed);
    wire->parsed = 0;
    return true;
}

static void receive(struct slice input, bool is_upgraded, size_t piece_size, struct buffer *heard)
{
    struct wire wire = NO_WIRE;
    wire.is_upgraded = is_upgraded;
    do
        buffer_append(&wire.input, take_piece(&input, piece_size));
    while (drain(&wire, heard) && input.size);
    buffer_append(heard, buffer_slice(&wire.output));
    wire_close(&wire);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    unsigned choice = take_byte(&input);
    BUFFER_AUTO struct buffer whole = { 0 }, in_pieces = { 0 };
    receive(input, choice % 2, SIZE_MAX, &whole);
    receive(input, choice % 2, 1 + choice / 2 % 32, &in_pieces);
    assert(slice_equals(buffer_slice(&whole), buffer_slice(&in_pieces)));
    return 0;
}
