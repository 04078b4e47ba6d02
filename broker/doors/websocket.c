/* The WebSocket door. libwebsockets reads the frames; the broker makes its own, so that many leave in one write. */
#include <inttypes.h>

#include "broker/call.h"
#include "broker/doors/connection.h"
#include "common/clock.h"
#include "common/utf8.h"

enum {
    /* Enough for session.auth with some requests behind it, and too little to fill memory from many sockets. */
    STRANGER_MESSAGE_MAX = 64 * 1024,
};

static void run_message(struct peer *peer, struct slice text)
{
    if (calls_receive(peer, text) != SCAN_FINE && !utf8_is_valid(text))
        peer_dismiss(peer, CLOSE_NOT_UTF8, "the message is not UTF-8");
}

static void accept_message(struct connection *connection, struct slice text)
{
    struct peer *peer = &connection->peer;
    if (!connection->backlog.size && !peer_must_wait(peer)) {
        run_message(peer, text);
        return;
    }
    varint_append(&connection->backlog, text.size);
    buffer_append(&connection->backlog, text);
    peer_request_flush(peer);
}

static void run_backlog(struct connection *connection)
{
    struct peer *peer = &connection->peer;
    struct slice rest = buffer_slice(&connection->backlog);
    for (uint64_t size; !peer->is_closing && !peer_must_wait(peer) && varint_take(&rest, &size);) {
        run_message(peer, slice_head(rest, size));
        rest = slice_after(rest, size);
    }
    buffer_drop_front(&connection->backlog, connection->backlog.size - (peer->is_closing ? 0 : rest.size));
    if (!connection->backlog.size)
        buffer_fini(&connection->backlog);
}

static void refuse_size(struct connection *connection, uint64_t size_max)
{
    struct error error;
    error_set(&error, STATUS_TOO_LARGE, "Payload too large");
    calls_refuse(&connection->peer, &error);
    error_set(&error, STATUS_TOO_LARGE, "a message may have %" PRIu64 " bytes", size_max);
    peer_dismiss(&connection->peer, CLOSE_TOO_LARGE, error.text);
    buffer_fini(&connection->input);
}

static void receive(struct connection *connection, struct slice piece)
{
    struct peer *peer = &connection->peer;
    struct buffer *input = &connection->input;
    uint64_t size_max = lesser(peer->broker->settings.request_bytes.value,
                               peer->credential || connection->backlog.size ? UINT64_MAX : STRANGER_MESSAGE_MAX);
    size_t still_to_come = lws_remaining_packet_payload(connection->wsi);
    bool is_last = lws_is_final_fragment(connection->wsi);
    broker_catch_up(peer->broker, peer);
    if (peer->is_closing)
        return;
    if (still_to_come > size_max || input->size + piece.size + still_to_come > size_max) {
        refuse_size(connection, size_max);
    } else if (is_last && !input->size) {
        accept_message(connection, piece);
    } else {
        buffer_reserve(input, piece.size + still_to_come);
        buffer_append(input, piece);
        if (!is_last)
            return;
        accept_message(connection, buffer_slice(input));
        buffer_fini(input);
    }
}

static bool write_released(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    /* Always whole frames, since libwebsockets may put a pong between two writes. */
    struct slice frames = outbox_released(&peer->outbox);
    if (!frames.size || connection_is_busy(connection))
        return true;
    bool written = connection_write(connection, frames);
    if (written)
        outbox_take(&peer->outbox, frames.size);
    return written;
}

static void flush(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    if (!write_released(peer)) {
        connection_close(connection);
        return;
    }
    if (!connection_is_busy(connection))
        peer_wrote(peer);
    if (connection->backlog.size)
        run_backlog(connection);
    connection_pause(connection, connection->backlog.size);
}

static void expire(struct peer *peer)
{
    if (peer->is_closing)
        connection_close(connection_of(peer));
    else
        peer_dismiss(peer, CLOSE_POLICY, "session.auth did not come in time: authenticate first");
}

const struct door websocket_door = {
    .is_socket = true, .write_released = write_released, .flush = flush, .expire = expire
};

/* Under libuv, libwebsockets drops a socket that broke the framing rules without the close frame that it prepared. */
static void send_prepared_close(struct connection *connection)
{
    struct lws *wsi = connection->wsi;
    struct slice payload = { (const char *)lws_get_close_payload(wsi), (size_t)lws_get_close_length(wsi) };
    if (!payload.size || connection->peer.is_closing || connection_is_busy(connection))
        return;
    BUFFER_AUTO struct buffer frame = { 0 };
    frame_append_header(&frame, OPCODE_CLOSE, payload.size);
    buffer_append(&frame, payload);
    connection_write(connection, buffer_slice(&frame));
}

int websocket_event(struct connection *connection, enum lws_callback_reasons reason, struct slice bytes)
{
    struct peer *peer = &connection->peer;
    bool was_closing = peer->is_closing;
    switch (reason) {
    case LWS_CALLBACK_RECEIVE:
        receive(connection, bytes);
        return 0;
    case LWS_CALLBACK_WS_SERVER_DROP_PROTOCOL:
        send_prepared_close(connection);
        connection_abandon(connection);
        return 0;
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        connection_abandon(connection);
        /* libwebsockets echoes the close frame, unless it was itself the echo of ours. */
        return was_closing ? -1 : 0;
    default:
        return 0;
    }
}
