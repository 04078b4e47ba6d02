/* The HTTP door: reads a request, gives it to its route, and writes the response. */
#include <fcntl.h>
#include <strings.h>

#include "broker/call.h"
#include "broker/doors/mcp.h"
#include "broker/reply.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/transfer.h"

enum {
    IDLE_MS = 75000,

    LINGER_MS = 2000,
    QUERY_SIZE_MAX = 1024,
};

struct slice exchange_known_header(struct connection *connection, enum lws_token_indexes token)
{
    int size = lws_hdr_total_length(connection->wsi, token);
    char *text = size > 0 ? arena_zeroed(&connection->exchange->arena, (size_t)size + 1) : NULL;
    return text && lws_hdr_copy(connection->wsi, text, size + 1, token) > 0 ? slice_of(text) : NO_SLICE;
}

struct slice exchange_header(struct connection *connection, const char *name)
{
    int size = lws_hdr_custom_length(connection->wsi, name, (int)strlen(name));
    char *text = size > 0 ? arena_zeroed(&connection->exchange->arena, (size_t)size + 1) : NULL;
    if (!text || lws_hdr_custom_copy(connection->wsi, text, size + 1, name, (int)strlen(name)) < 0)
        return NO_SLICE;
    struct slice value = slice_of(text + strspn(text, " \t"));
    while (value.size && strchr(" \t\r", value.data[value.size - 1]))
        value.size--;
    return value;
}

struct slice exchange_query(struct connection *connection, const char *name)
{
    char *room = arena_zeroed(&connection->exchange->arena, QUERY_SIZE_MAX);
    return slice_of(lws_get_urlarg_by_name(connection->wsi, name, room, QUERY_SIZE_MAX));
}

struct slice exchange_argument(struct connection *connection, int index)
{
    int size = lws_hdr_total_length(connection->wsi, WSI_TOKEN_HTTP_URI_ARGS) + 1;
    char *text = arena_zeroed(&connection->exchange->arena, (size_t)size + 1);
    size = lws_hdr_copy_fragment(connection->wsi, text, size + 1, WSI_TOKEN_HTTP_URI_ARGS, index);
    return size < 0 ? NO_SLICE : (struct slice){ text, (size_t)size };
}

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

void exchange_complete_claim(struct connection *connection)
{
    struct claim *claim = &connection->exchange->claim;
    claim->session_id = claim->session_id.size ? claim->session_id : exchange_query(connection, "sessionId=");
    claim->protocol = connection->peer.protocol = 2;
}

void exchange_refuse(struct connection *connection, unsigned status, const struct error *error)
{
    struct exchange *exchange = connection->exchange;
    exchange->status = status;
    exchange->must_close |= exchange->stage == EXCHANGE_READING;
    exchange->stage = EXCHANGE_RUNNING;
    calls_refuse(&connection->peer, error);
}

static void refuse_input(struct connection *connection, unsigned status, enum status reason, const char *text)
{
    struct error error;
    error_set(&error, reason, "%s", text);
    exchange_refuse(connection, status, &error);
    buffer_fini(&connection->input);
}

static void on_hang_up(uv_poll_t *watcher, int status, int events)
{
    connection_close(watcher->data);
}

void exchange_stream(struct connection *connection, const char *content_type)
{
    struct exchange *exchange = connection->exchange;
    struct peer *peer = &connection->peer;
    exchange->stage = EXCHANGE_STREAMING;
    buffer_format(outbox_extend(&peer->outbox, 0, 0),
                  "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no\r\n"
                  "Connection: close\r\n\r\n",
                  content_type);
    peer_request_flush(peer);
    peer_set_deadline(peer, peer->broker->settings.keep_alive.value);
    /* libwebsockets does not read during a response, so it would spin on a socket whose other end has closed. */
    exchange->hang_up_descriptor = fcntl(lws_get_socket_fd(connection->wsi), F_DUPFD_CLOEXEC, 0);
    if (exchange->hang_up_descriptor < 0) {
        peer_leave(peer);
        return;
    }
    exchange->hang_up = watcher_new(&peer->broker->loop, exchange->hang_up_descriptor, connection);
    uv_poll_start(exchange->hang_up, UV_READABLE | UV_DISCONNECT, on_hang_up);
}

static void run(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    exchange->stage = EXCHANGE_RUNNING;
    /* For the same reason; and with a body, libwebsockets keeps reading, and so notices a caller that has gone. */
    exchange->must_pause = !exchange->has_body;
    peer_set_deadline(&connection->peer, 0);
    peer_request_flush(&connection->peer);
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

static const struct route *find_route(struct connection *connection, struct slice path)
{
    const struct route *route = routes;
    while (route->path && !(lws_hdr_total_length(connection->wsi, route->verb) && slice_is(path, route->path)))
        route++;
    return route;
}

static void begin(struct connection *connection, struct slice path)
{
    struct peer *peer = &connection->peer;
    struct exchange *exchange = connection->exchange = memory_zeroed(sizeof *exchange);
    struct slice length_text = exchange_known_header(connection, WSI_TOKEN_HTTP_CONTENT_LENGTH);
    uint64_t length = strtoull(length_text.data ?: "0", NULL, 10);
    bool is_post = lws_hdr_total_length(connection->wsi, WSI_TOKEN_POST_URI);
    exchange->route = find_route(connection, path);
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
    if (!exchange->route->path) {
        exchange->status = 404;
        exchange->must_close = true;
        exchange->stage = EXCHANGE_RUNNING;
        peer_send(peer, 0, &SLICE("{\"error\":\"Not found\"}"), 1);
    } else if (exchange->route->verb == WSI_TOKEN_PUT_URI) {
        exchange->has_body |= !length_text.size;
        begin_streamed_body(connection, length_text.size);
    } else if (length > peer->broker->settings.request_bytes.value) {
        refuse_input(connection, 413, STATUS_TOO_LARGE, "Payload too large");
    } else if (!exchange->has_body) {
        run(connection);
    } else {
        begin_body(connection);
    }
}

static void read_body(struct connection *connection, struct slice bytes)
{
    struct exchange *exchange = connection->exchange;
    if (exchange->is_chunked)
        chunked_feed(&exchange->chunked, bytes, &connection->input);
    else
        buffer_append(&connection->input, bytes);
    if (connection->input.size > connection->peer.broker->settings.request_bytes.value)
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
    mcp_route_forget(exchange);
    arena_fini(&exchange->arena);
    free(exchange);
    connection->exchange = NULL;
}

static const char *phrase_of(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = { { 200, "OK" },          { 202, "Accepted" },           { 204, "No Content" },
                    { 400, "Bad Request" }, { 401, "Unauthorized" },       { 403, "Forbidden" },
                    { 404, "Not Found" },   { 405, "Method Not Allowed" }, { 408, "Request Timeout" },
                    { 409, "Conflict" },    { 411, "Length Required" },    { 413, "Content Too Large" } };
    for (size_t index = 0; index < COUNT_OF(phrases); index++)
        if (phrases[index].status == status)
            return phrases[index].phrase;
    return "Service Unavailable";
}

static bool write_response(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct outbox *outbox = &connection->peer.outbox;
    BUFFER_AUTO struct buffer body = { 0 }, response = { 0 };
    buffer_append(&body, outbox_released(outbox));
    outbox_take(outbox, body.size);
    unsigned status = exchange->status ?: exchange->route->judge(connection, &body);
    if (!status)
        return true;
    if (slice_is(buffer_slice(&body), REPLY_NOTHING))
        body.size = 0;
    buffer_format(&response, "HTTP/1.1 %u %s\r\n%s%s%s", status, phrase_of(status),
                  exchange->must_close ? "Connection: close\r\n" : "", exchange->headers ?: "",
                  body.size ? "Content-Type: application/json\r\n" : "");
    if (status != 204)
        buffer_format(&response, "Content-Length: %zu\r\n", body.size);
    buffer_append_text(&response, "\r\n");
    buffer_append(&response, buffer_slice(&body));
    exchange->stage = EXCHANGE_WRITING;
    peer_set_deadline(&connection->peer, EXCHANGE_PATIENCE_MS);
    connection_pause(connection, false);
    return connection_write(connection, buffer_slice(&response));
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

static void flush_stream(struct connection *connection)
{
    struct peer *peer = &connection->peer;
    struct slice bytes = outbox_released(&peer->outbox);
    bool writes = bytes.size && !connection_is_busy(connection);
    if ((writes && !connection_write(connection, bytes)) || !peer->room) {
        connection_close(connection);
        return;
    }
    outbox_take(&peer->outbox, writes ? bytes.size : 0);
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

static void flush(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    struct exchange *exchange = connection->exchange;
    if (!exchange)
        return;
    if (exchange->stage == EXCHANGE_STREAMING)
        flush_stream(connection);
    else if (exchange->stage == EXCHANGE_RUNNING && !outbox_released(&peer->outbox).size)
        await_reply(connection);
    else if (exchange->stage == EXCHANGE_RUNNING && !write_response(connection))
        connection_close(connection);
    else if (exchange->stage == EXCHANGE_WRITING && !connection_is_busy(connection))
        finish(connection);
}

static void expire(struct peer *peer)
{
    struct connection *connection = connection_of(peer);
    const struct exchange *exchange = connection->exchange;
    if (exchange && exchange->stage == EXCHANGE_READING) {
        refuse_input(connection, 408, STATUS_INVALID_REQUEST, "Invalid Request: the body did not arrive in time");
    } else if (exchange && exchange->stage == EXCHANGE_STREAMING) {
        if (peer_has_room(peer))
            peer_send(peer, 0, &SLICE(": keep-alive\n\n"), 1);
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
