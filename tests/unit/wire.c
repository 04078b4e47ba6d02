#include "agent-client/lib/wire.h"

#include "tests/unit/fixture.h"

#define UPGRADE "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"

static struct wire wire = { .socket = -1 };

static void tear_down(void)
{
    wire_close(&wire);
    fixture_fini();
}

TestSuite(wire, .fini = tear_down);

/* What a new connection makes of the input: each message in brackets, and last the error if it closes. */
static const char *receive(struct slice input, size_t piece_size)
{
    BUFFER_AUTO struct buffer heard = { 0 };
    wire_close(&wire);
    for (enum wire_event event = WIRE_NOTHING; input.size && event != WIRE_CLOSED;) {
        struct slice message, piece = slice_head(input, piece_size);
        buffer_append(&wire.input, piece);
        input = slice_after(input, piece.size);
        while ((event = wire_next(&wire, &message, &refusal)) == WIRE_MESSAGE || event == WIRE_UPGRADED)
            if (event == WIRE_MESSAGE)
                buffer_format(&heard, "[%.*s]", SLICE_ARGS(message));
        buffer_append_text(&heard, event == WIRE_CLOSED ? refusal.text : "");
    }
    return arena_text(&test_arena, buffer_slice(&heard));
}

Test(wire, fragments_join_around_a_ping_however_the_bytes_are_cut)
{
    struct slice input = SLICE(UPGRADE "\x81\x03one\x01\x01t\x89\x01?\x00\x01w\x8a\x00\x80\x01o\x81\x00");
    for (size_t piece_size = 1; piece_size <= input.size; piece_size++) {
        cr_assert_str_eq(receive(input, piece_size), "[one][two][]");
        const char *pong = wire.output.data;
        cr_assert(wire.output.size == 7 && pong[0] == '\x8a' && (pong[6] ^ pong[2]) == '?');
    }
}

Test(wire, a_close_frame_gives_its_reason)
{
    cr_assert_str_eq(receive(SLICE(UPGRADE "\x88\x06\x03\xe8why?"), 1), "it closed the connection: why?");
    cr_assert_str_eq(receive(SLICE(UPGRADE "\x88\x00"), 1), "it closed the connection: ");
}

Test(wire, fragments_out_of_order_close_it)
{
    cr_assert_str_eq(receive(SLICE(UPGRADE "\x80\x01x"), 1), "it sent fragments out of order");
    cr_assert_str_eq(receive(SLICE(UPGRADE "\x01\x01x\x81\x01y"), 1), "it sent fragments out of order");
}

Test(wire, another_kind_of_server_is_named_and_cannot_talk_for_ever)
{
    cr_assert_str_eq(receive(SLICE("HTTP/1.1 404 Not Found\r\n\r\n"), 1),
                     "it does not speak WebSocket: HTTP/1.1 404 Not Found");
    ASSERT_HOLDS(receive(filler(20000), 4096), "it does not speak WebSocket");
}

Test(wire, a_url_gives_a_host_or_a_socket_path)
{
    struct endpoint endpoint;
    cr_assert(endpoint_parse("ws://[::1]:7462/relay", &endpoint, &refusal));
    cr_assert_str_eq(endpoint.where.host, "::1");
    cr_assert_str_eq(endpoint.where.port, "7462");
    cr_assert_str_eq(endpoint.path, "/relay");
    cr_assert(endpoint_parse("unix:///run/a b.sock", &endpoint, &refusal) && !endpoint.where.host[0]);
    cr_assert_str_eq(endpoint.path, "/run/a b.sock");
    static const char *const others[] = { "", "localhost:7462", "https://localhost", "http://localhost/\r\nX: y" };
    for (size_t index = 0; index < COUNT_OF(others); index++)
        ASSERT_REFUSED(endpoint_parse(others[index], &endpoint, &refusal), STATUS_INVALID_PARAMS);
}
