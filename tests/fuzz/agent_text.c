/* Text on its way to a driven agent: a sender's, and the user's settings. */
#include "common/emit.h"
#include "providers/credentials.h"
#include "session/turn.h"
#include "tests/fuzz/fuzz.h"

static void check_quoting(struct slice type, struct slice text)
{
    BUFFER_AUTO struct buffer payload = { 0 }, quoted = { 0 };
    emit_quoted(&payload, text);
    struct message message = { .from = SLICE("eve"), .type = type, .payload = buffer_slice(&payload) };
    turn_quote(&(struct slot){ 1, &message }, &quoted);
    struct slice rest = buffer_slice(&quoted);
    assert(!memchr(rest.data, '\r', rest.size) && !memchr(rest.data, '\0', rest.size));
    for (slice_split(&rest, '\n'); rest.data;)
        assert(slice_starts_with(slice_split(&rest, '\n'), SLICE("> ")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    BUFFER_AUTO struct buffer once = { 0 };
    struct slice input = input_of(data, size);
    credentials_blank(input, &once);
    assert(once.size <= size);
    struct slice type = take_piece(&input, 8);
    check_quoting(type, input);
    return 0;
}
