/* The HTTP door: reads a request, gives it to its route, and writes the response. */
#include <strings.h>

#include "broker/call.h"
#include "broker/cluster/tunnel.h"
#include "broker/doors/exchange.h"
#include "broker/reply.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/rpc.h"
#include "common/transfer.h"

enum {
    IDLE_MS = 75000,
    LINGER_MS = 2000,
    /* Each such part of a body has --auth-timeout to arrive, so a slow link gets through and a trickle does not. */
    BODY_PART_SIZE = 64 * 1024,
};

static bool header_is(struct connection *connection, enum lws_token_indexes token, const char *word)
{
    return strcasestr(exchange_known_header(connection, token).data ?: "", word);
}

static struct claim read_claim(struct connection *connection)
{
    struct slice protocol = exchange_header(connection, "x-shoal-protocol:");
    struct slice bearer = exchange_known_header(connection, WSI_TOKEN_HTTP_AUTHORIZATION);
    struct claim claim = { .token = exchange_known_header(connection, WSI_TOKEN_X_AUTH_TOKEN),
                           .session_id = exchange_header(connection, "x-session-id:"),
                           .name = exchange_header(connection, "x-sandbox-name:"),
                           .protocol = !protocol.size || slice_is(protocol, "1") ? 1
                                       : slice_is(protocol, "2")                 ? 2
                                                                                 : 0 };
    if (!claim.token.size && bearer.size && strncasecmp(bearer.data, "Bearer ", 7) == 0)
        claim.token = slice_of(bearer.data + 7 + strspn(bearer.data + 7, " "));
    return claim;
}

static void refuse_input(struct connection *connection, unsigned status, enum status reason, const char *text)
{
    struct error error;
    error_set(&error, reason, "%s", text);
    exchange_refuse(connection, status, &error);
    buffer_fini(&connection->input);
}

static void run(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    exchange->stage = EXCHANGE_RUNNING;
    /* For the same reason; and with a body, libwebsockets keeps reading, and so notices a caller that has gone. */
    exchange->must_pause = !exchange->has_body;
    peer_set_deadline(&connection->peer, 0);
    peer_request_flush(&connection->peer);
    if (connection->peer.broker->cluster && tunnel_take(connection))
        return;
    exchange->route->run(connection);
    buffer_fini(&connection->input);
}

static void begin_body(struct connection *connection)
{
    if (header_is(connection, WSI_TOKEN_HTTP_EXPECT, "100-continue"))
        connection_write(connection, SLICE("HTTP/1.1 100 Continue\r\n\r\n"));
    if (connection->exchange->route->pump)
        run(connection);
}

/* libwebsockets ends a body of unstated length at 100 MB, so a streamed one must state it. */
static void begin_streamed_body(struct connection *connection, bool has_length)
{
    if (!has_length)
        refuse_input(connection, 411, STATUS_INVALID_REQUEST, "Invalid Request: Content-Length is required");
    else if (connection->exchange->length > TRANSFER_SIZE_MAX)
        refuse_input(connection, 413, STATUS_TOO_LARGE, "Payload too large");
    else
        begin_body(connection);
}

static uint64_t body_bytes_max(const struct connection *connection)
{
    return connection->exchange->route->body_bytes_max ?: connection->peer.broker->settings.request_bytes.value;
}

static void follow_route(struct connection *connection, bool has_length)
{
    struct exchange *exchange = connection->exchange;
    const struct route *route = exchange->route;
    if (route->guard && !route->guard(connection))
        return;
    if (route->pump && route->verb == WSI_TOKEN_PUT_URI) {
        exchange->has_body |= !has_length;
        begin_streamed_body(connection, has_length);
    } else if (exchange->length > body_bytes_max(connection)) {
        refuse_input(connection, 413, STATUS_TOO_LARGE, "Payload too large");
    } else if (!exchange->has_body) {
        run(connection);
    } else {
        begin_body(connection);
    }
}

static void begin(struct connection *connection, struct slice path)
{
    struct peer *peer = &connection->peer;
    struct exchange *exchange = connection->exchange = memory_zeroed(sizeof *exchange);
    struct slice length_text = exchange_known_header(connection, WSI_TOKEN_HTTP_CONTENT_LENGTH);
    uint64_t length = strtoull(length_text.data ?: "0", NULL, 10);
    bool is_post = lws_hdr_total_length(connection->wsi, WSI_TOKEN_POST_URI);
    exchange->route = route_find(connection, path);
    exchange->path = (struct slice){ arena_text(&exchange->arena, path), path.size };
    exchange->claim = read_claim(connection);
    exchange->length = length;
    exchange->is_chunked =
        is_post && !length_text.size && header_is(connection, WSI_TOKEN_HTTP_TRANSFER_ENCODING, "chunked");
    exchange->has_body = length || exchange->is_chunked;
    /* Only after a body of stated length does libwebsockets know where the next request starts. */
    exchange->must_close = !is_post || !length || header_is(connection, WSI_TOKEN_CONNECTION, "close") ||
                           !header_is(connection, WSI_TOKEN_HTTP, "1.1");
    peer->protocol = exchange->claim.protocol == 2 ? 2 : 1;
    peer->refusal = STATUS_OK;
    peer_set_deadline(peer, peer->broker->settings.auth_timeout.value);
    if (exchange->route)
        follow_route(connection, length_text.size);
    else
        exchange_respond(connection, 404, JSON_TYPE, SLICE("{\"error\":\"Not found\"}"));
}

static void read_body(struct connection *connection, struct slice bytes)
{
    struct exchange *exchange = connection->exchange;
    size_t whole_parts = connection->input.size / BODY_PART_SIZE;
    if (exchange->is_chunked)
        chunked_feed(&exchange->chunked, bytes, &connection->input);
    else
        buffer_append(&connection->input, bytes);
    if (connection->input.size / BODY_PART_SIZE > whole_parts)
        peer_set_deadline(&connection->peer, connection->peer.broker->settings.auth_timeout.value);
    if (connection->input.size > body_bytes_max(connection))
        refuse_input(connection, 413, STATUS_TOO_LARGE, "Payload too large");
    else if (exchange->chunked.state == CHUNKED_INVALID)
        refuse_input(connection, 400, STATUS_INVALID_REQUEST, "Invalid Request: the chunked body is malformed");
    else if (exchange->chunked.state == CHUNKED_DONE)
        run(connection);
}

int http_event(struct connection *connection, enum lws_callback_reasons reason, struct slice bytes)
{
    struct exchange *exchange = connection->exchange;
    bool is_reading = exchange && exchange->stage == EXCHANGE_READING;
    bool is_streaming = exchange && exchange->stage == EXCHANGE_RUNNING && exchange->route->pump;
    if (reason == LWS_CALLBACK_HTTP && exchange)
        return -1;
    if (reason == LWS_CALLBACK_HTTP) {
        begin(connection, bytes);
    } else if (reason == LWS_CALLBACK_HTTP_BODY && is_reading) {
        read_body(connection, bytes);
    } else if (reason == LWS_CALLBACK_HTTP_BODY && is_streaming) {
        buffer_append(&connection->input, bytes);
        peer_request_flush(&connection->peer);
    } else if (reason == LWS_CALLBACK_HTTP_BODY_COMPLETION && is_reading) {
        run(connection);
    } else if (reason == LWS_CALLBACK_HTTP_BODY_COMPLETION && exchange) {
        /* A pipelined request, which libwebsockets cannot parse and keeps announcing. The client resends it. */
        exchange->must_close = exchange->must_pause = true;
        exchange->has_body = false;
        peer_request_flush(&connection->peer);
        return ++exchange->repeats > 100 || exchange->stage == EXCHANGE_LINGERING ? -1 : 0;
    }
    return 0;
}

void http_forget(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    if (!exchange)
        return;
    handle_free(exchange->hang_up);
    if (exchange->hang_up)
        descriptor_close(&exchange->hang_up_descriptor);
    if (exchange->forget)
        exchange->forget(exchange->state);
    buffer_fini(&exchange->headers);
    arena_fini(&exchange->arena);
    free(exchange);
    connection->exchange = NULL;
}

static void take_step(struct connection *connection, struct slice text)
{
    exchange_step *step = connection->exchange->next_step;
    struct rpc_message reply;
    struct error error;
    connection->exchange->next_step = NULL;
    rpc_read(text, &reply);
    step(connection, &(struct answer){ reply.result, rpc_check_result(&reply, &error) ? NULL : &error, text });
}

static void take_reply(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct outbox *outbox = &connection->peer.outbox;
    BUFFER_AUTO struct buffer body = { 0 };
    buffer_append(&body, outbox_released(outbox));
    outbox_take(outbox, body.size);
    if (exchange->next_step) {
        take_step(connection, buffer_slice(&body));
        return;
    }
    unsigned status = exchange->route->judge(connection, &body);
    if (slice_is(buffer_slice(&body), REPLY_NOTHING))
        body.size = 0;
    if (status)
        exchange_respond(connection, status, body.size ? JSON_TYPE : NULL, buffer_slice(&body));
}

static void finish(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct peer *peer = &connection->peer;
    peer_wrote(peer);
    peer_leave(peer);
    if (exchange->must_close && exchange->has_body) {
        /* Closing with some of the body unread would reset the connection, and the response could be lost. */
        exchange->stage = EXCHANGE_LINGERING;
        connection_end_output(connection);
        peer_set_deadline(peer, LINGER_MS);
    } else if (exchange->must_close || lws_http_transaction_completed(connection->wsi)) {
        connection_close(connection);
    } else {
        http_forget(connection);
        peer_set_deadline(peer, IDLE_MS);
    }
}

static void flush_feed(struct connection *connection)
{
    struct peer *peer = &connection->peer;
    struct slice bytes = outbox_released(&peer->outbox);
    bool writes = bytes.size && !connection_is_busy(connection);
    if ((writes && !connection_write(connection, bytes)) || (!peer->room && !peer->relay)) {
        connection_close(connection);
        return;
    }
    outbox_take(&peer->outbox, writes ? bytes.size : 0);
    if (!connection_is_busy(connection))
        peer_wrote(peer);
}

static void await_reply(struct connection *connection)
{
    const struct exchange *exchange = connection->exchange;
    if (exchange->route->pump)
        exchange->route->pump(connection);
    else
        connection_pause(connection, exchange->must_pause);
}

/* libwebsockets does not tell a paused connection of room. */
static void flush_response(struct connection *connection)
{
    connection_pause(connection, false);
    if (connection_is_busy(connection))
        return;
    if (connection->exchange->stage == EXCHANGE_WRITING)
        finish(connection);
    else if (outbox_released(&connection->peer.outbox).size)
        take_reply(connection);
}

static void flush(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    struct exchange *exchange = connection->exchange;
    if (!exchange)
        return;
    if (exchange->has_failed)
        connection_close(connection);
    else if (exchange->stage == EXCHANGE_FEEDING)
        flush_feed(connection);
    else if (exchange->stage == EXCHANGE_STREAMING || exchange->stage == EXCHANGE_WRITING)
        flush_response(connection);
    else if (exchange->stage == EXCHANGE_RUNNING && outbox_released(&peer->outbox).size)
        take_reply(connection);
    else if (exchange->stage == EXCHANGE_RUNNING)
        await_reply(connection);
}

static void expire(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    const struct exchange *exchange = connection->exchange;
    if (exchange && exchange->stage == EXCHANGE_READING) {
        refuse_input(connection, 408, STATUS_INVALID_REQUEST, "Invalid Request: the body did not arrive in time");
    } else if (exchange && (exchange->stage == EXCHANGE_STREAMING || exchange->stage == EXCHANGE_FEEDING)) {
        if (!connection_is_busy(connection))
            exchange_write(connection, exchange->keep_alive);
        peer_set_deadline(peer, peer->broker->settings.keep_alive.value);
    } else {
        connection_close(connection);
    }
}

static bool admit(struct peer *peer, struct call *call)
{
    return auth_admit_call(call, connection_of(peer)->exchange->claim);
}

const struct door http_door = { .admit = admit, .flush = flush, .expire = expire };
