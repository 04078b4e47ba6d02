/*
 * A WebSocket that a route writes to. To libwebsockets it is a response that has not ended, during which it reads
 * nothing, so the client's frames are read here. Pings and the close are answered, and the rest is dropped.
 */
#include <errno.h>

#include "broker/doors/exchange.h"

enum {
    READ_SIZE = 4096,
    MESSAGE_SIZE_MAX = 64 * 1024,
};

void exchange_write_frame(struct connection *connection, enum opcode opcode, struct slice payload)
{
    BUFFER_AUTO struct buffer frame = { 0 };
    frame_append_header(&frame, opcode, payload.size);
    buffer_append(&frame, payload);
    exchange_write(connection, buffer_slice(&frame));
}

void exchange_end_websocket(struct connection *connection, enum close_code code)
{
    exchange_write_frame(connection, OPCODE_CLOSE, (struct slice){ (char[]){ (char)(code >> 8), (char)code }, 2 });
    exchange_end_stream(connection);
}

static void take_frames(struct connection *connection, struct frame_input input)
{
    struct frame frame;
    while (connection->exchange->stage == EXCHANGE_STREAMING) {
        enum frame_result result = frame_reader_next(&connection->frames, &input, MESSAGE_SIZE_MAX, &frame);
        if (result == FRAME_INCOMPLETE)
            return;
        if (result != FRAME_READY)
            exchange_end_websocket(connection, result == FRAME_INVALID ? CLOSE_PROTOCOL_ERROR : CLOSE_TOO_LARGE);
        else if (frame.opcode == OPCODE_CLOSE)
            exchange_end_websocket(connection, CLOSE_NORMAL);
        else if (frame.opcode == OPCODE_PING && !connection_is_busy(connection))
            exchange_write_frame(connection, OPCODE_PONG, frame.payload);
    }
}

static void on_readable(uv_poll_t *watcher, int status, int events)
{
    struct connection *connection = watcher->data;
    char bytes[READ_SIZE];
    ssize_t size = read(connection->exchange->hang_up_descriptor, bytes, sizeof bytes);
    if (size > 0)
        take_frames(connection, (struct frame_input){ bytes, (size_t)size });
    else if (!size || errno != EAGAIN)
        connection_close(connection);
}

bool exchange_open_websocket(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    BUFFER_AUTO struct buffer response = { 0 };
    if (!handshake_accept(connection, &response)) {
        exchange_add_header(connection, "Upgrade", SLICE("websocket"));
        exchange_respond(connection, 426, TEXT_TYPE, SLICE("this route is a WebSocket"));
        return false;
    }
    /* The client's close frame is still to come, so the end must linger as it does for an unread body. */
    exchange->has_body = true;
    exchange_begin_streaming(connection, buffer_slice(&response), SLICE("\x89\x00"), on_readable);
    return true;
}
