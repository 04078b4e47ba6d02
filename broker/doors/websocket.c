/* The WebSocket door. Frames are unmasked where they were read, and many leave in one write. */
#include <inttypes.h>

#include "broker/call.h"
#include "broker/cluster/relay.h"
#include "broker/doors/connection.h"
#include "common/clock.h"
#include "common/utf8.h"

enum {
    /* Enough for session.auth with some requests behind it, and too little to fill memory from many sockets. */
    STRANGER_MESSAGE_MAX = 64 * 1024,
    /* Past this only the latest ping is answered, as RFC 6455 allows. */
    PONG_BYTES_MAX = 4096,
    /* Run at one go. Splitting what a client sent together splits its next requests too, so this is seldom reached. */
    SHARE_FRAMES_MAX = 256,
    /* While this much waits, no more is read. */
    BACKLOG_BYTES_MAX = 64 * 1024,
};

static void run_message(struct peer *peer, struct slice text)
{
    if (calls_receive_message(peer, text) != SCAN_FINE && !utf8_is_valid(text))
        peer_dismiss(peer, CLOSE_NOT_UTF8, "the message is not UTF-8");
}

/* A pong shows nothing that is stored, so it does not wait in the outbox. */
static void answer_ping(struct connection *connection, struct slice payload)
{
    if (connection->pongs.size > PONG_BYTES_MAX)
        connection->pongs.size = 0;
    frame_append_header(&connection->pongs, OPCODE_PONG, payload.size);
    buffer_append(&connection->pongs, payload);
    peer_request_flush(&connection->peer);
}

/* RFC 6455, section 7.4, and the codes that have been registered since. */
static bool is_valid_close(struct slice payload)
{
    if (payload.size < 2)
        return !payload.size;
    unsigned code = (unsigned char)payload.data[0] << 8 | (unsigned char)payload.data[1];
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999);
}

static void answer_close(struct connection *connection, struct slice payload)
{
    struct peer *peer = &connection->peer;
    connection->framing = FRAMES_ENDED;
    if (!is_valid_close(payload)) {
        peer_dismiss(peer, CLOSE_PROTOCOL_ERROR, "the close frame has no valid code");
    } else if (!peer->is_closing) {
        /* The client will read no more mail, so what has not been written goes back. */
        peer_fini(peer);
        peer_send_close(peer, payload);
    }
    peer_request_flush(peer);
}

static void run_frame(struct connection *connection, const struct frame *frame)
{
    if (frame->opcode == OPCODE_CLOSE)
        answer_close(connection, frame->payload);
    else if (connection->peer.is_closing)
        return;
    else if (frame->opcode == OPCODE_PING)
        answer_ping(connection, frame->payload);
    else if (frame->opcode != OPCODE_PONG)
        run_message(&connection->peer, frame->payload);
}

static void refuse_frame(struct connection *connection, enum frame_result result, uint64_t size_max)
{
    struct peer *peer = &connection->peer;
    struct error error;
    connection->framing = FRAMES_LOST;
    peer_request_flush(peer);
    if (result == FRAME_INVALID) {
        peer_dismiss(peer, CLOSE_PROTOCOL_ERROR, "a frame is malformed, unmasked or out of order");
        return;
    }
    error_set(&error, STATUS_TOO_LARGE, "Payload too large");
    calls_refuse(peer, &error);
    error_set(&error, STATUS_TOO_LARGE, "a message may have %" PRIu64 " bytes", size_max);
    peer_dismiss(peer, CLOSE_TOO_LARGE, error.text);
}

static bool must_wait(struct peer *peer)
{
    return !peer->is_closing && peer_must_wait(peer);
}

/* Leaves in `input` what is past its share, or what the peer is not ready for. */
static void run_frames(struct connection *connection, struct frame_input *input)
{
    struct peer *peer = &connection->peer;
    for (size_t count = 0; connection->framing == FRAMES_FLOWING; count++) {
        if (input->size && (count >= SHARE_FRAMES_MAX || must_wait(peer)))
            return;
        uint64_t size_max = lesser(peer->broker->settings.request_bytes.value,
                                   relay_is_admitted(peer) ? UINT64_MAX : STRANGER_MESSAGE_MAX);
        struct frame frame;
        enum frame_result result = frame_reader_next(&connection->frames, input, size_max, &frame);
        if (result == FRAME_INCOMPLETE)
            return;
        connection->rota->request_count++;
        if (result == FRAME_READY)
            run_frame(connection, &frame);
        else
            refuse_frame(connection, result, size_max);
    }
    input->size = 0;
}

void websocket_receive(struct connection *connection, struct frame_input input)
{
    broker_catch_up(connection->peer.broker, &connection->peer);
    if (!connection->input.size && rota_admit(connection->rota, connection, input.size))
        run_frames(connection, &input);
    if (!input.size)
        return;
    buffer_append_bytes(&connection->input, input.data, input.size);
    peer_request_flush(&connection->peer);
}

void websocket_resume(struct connection *connection)
{
    struct buffer *backlog = &connection->input;
    struct frame_input rest = { backlog->data, backlog->size };
    run_frames(connection, &rest);
    buffer_drop_front(backlog, backlog->size - rest.size);
    if (!backlog->size)
        buffer_fini(backlog);
    peer_request_flush(&connection->peer);
}

void websocket_finish(struct connection *connection)
{
    while (connection->input.size && !must_wait(&connection->peer))
        websocket_resume(connection);
}

static bool write_pongs(struct connection *connection)
{
    BUFFER_AUTO struct buffer pongs = connection->pongs;
    connection->pongs = (struct buffer){ 0 };
    return connection_write(connection, buffer_slice(&pongs));
}

static bool write_released(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    if (connection_is_busy(connection))
        return true;
    if (connection->pongs.size && !write_pongs(connection))
        return false;
    /* Always whole frames, so that a pong or a close frame can follow any write. */
    struct slice frames = outbox_released(&peer->outbox);
    if (!frames.size)
        return true;
    bool written = connection_write(connection, frames);
    if (written)
        outbox_take(&peer->outbox, frames.size);
    return written;
}

static void flush(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    bool has_failed = !write_released(peer);
    bool has_said_all = !connection_is_busy(connection) && !outbox_size(&peer->outbox);
    if (has_failed || (has_said_all && connection->framing == FRAMES_ENDED)) {
        websocket_finish(connection);
        connection_close(connection);
        return;
    }
    /* The client's close frame will not be recognised. Closing with input unread could make it lose ours. */
    if (has_said_all && connection->framing == FRAMES_LOST)
        connection_end_output(connection);
    if (!connection_is_busy(connection))
        peer_wrote(peer);
    bool is_held_up = connection->input.size && must_wait(peer);
    if (connection->input.size && !is_held_up)
        rota_join(connection->rota, connection);
    connection_pause(connection, is_held_up || connection->input.size >= BACKLOG_BYTES_MAX);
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
