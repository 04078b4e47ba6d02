/* What a route does with its exchange: read the request, call methods, and respond. */
#include "broker/doors/exchange.h"

#include <fcntl.h>

#include "broker/call.h"
#include "broker/reply.h"
#include "common/emit.h"
#include "common/rpc.h"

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

struct slice exchange_argument(struct connection *connection, int index)
{
    int size = lws_hdr_total_length(connection->wsi, WSI_TOKEN_HTTP_URI_ARGS) + 1;
    char *text = arena_zeroed(&connection->exchange->arena, (size_t)size + 1);
    size = lws_hdr_copy_fragment(connection->wsi, text, size + 1, WSI_TOKEN_HTTP_URI_ARGS, index);
    return size < 0 ? NO_SLICE : (struct slice){ text, (size_t)size };
}

struct slice exchange_query(struct connection *connection, const char *name)
{
    int size = lws_hdr_total_length(connection->wsi, WSI_TOKEN_HTTP_URI_ARGS) + 2;
    char *room = arena_zeroed(&connection->exchange->arena, (size_t)size);
    return slice_of(lws_get_urlarg_by_name(connection->wsi, name, room, size));
}

void exchange_complete_claim(struct connection *connection)
{
    struct claim *claim = &connection->exchange->claim;
    claim->session_id = claim->session_id.size ? claim->session_id : exchange_query(connection, "sessionId=");
    claim->protocol = connection->peer.protocol = 2;
}

static void call_as(struct peer *peer, const char *method, struct buffer *params)
{
    BUFFER_AUTO struct buffer text = { 0 };
    if (params)
        emit_close(params, '}');
    rpc_open_request(&text, 1, method, params ? buffer_slice(params) : NO_SLICE);
    emit_close(&text, '}');
    peer->protocol = 2;
    calls_receive(peer, buffer_slice(&text));
}

void exchange_call(struct connection *connection, const char *method, struct buffer *params, exchange_step *next_step)
{
    connection->exchange->claim.protocol = 2;
    connection->exchange->next_step = next_step;
    call_as(&connection->peer, method, params);
}

static void free_detached(struct peer *peer)
{
    peer_fini(peer);
    free(peer);
}

/* The peer stays for a while, as its call may have to find its way to another broker. */
void exchange_call_detached(struct broker *broker, const struct tenant *tenant, const char *method,
                            struct buffer *params)
{
    static const struct door door = { .flush = free_detached, .expire = free_detached };
    struct peer *peer = memory_zeroed(sizeof *peer);
    peer_init(peer, broker, &door);
    peer->credential = CREDENTIAL_API_KEY;
    peer->tenant = *tenant;
    peer_set_deadline(peer, EXCHANGE_PATIENCE_MS);
    call_as(peer, method, params);
    const struct parked *parked = LIST_FIRST_OF(&peer->calls, struct parked, of_peer);
    if (!parked || !parked->detour)
        free_detached(peer);
}

unsigned exchange_status_for(enum status reason)
{
    switch (reason) {
    case STATUS_UNAUTHORIZED:
    case STATUS_FORBIDDEN:
        return 403;
    case STATUS_NOT_FOUND:
    case STATUS_UNKNOWN_RECIPIENT:
        return 404;
    case STATUS_VERSION_CONFLICT:
    case STATUS_PATH_CONFLICT:
    case STATUS_LOCKED:
    case STATUS_LEASE_LOST:
    case STATUS_NAME_IN_USE:
    case STATUS_ALREADY_ANSWERED:
    case STATUS_RECIPIENT_ENDED:
    case STATUS_WRONG_STATE:
        return 409;
    case STATUS_TOO_LARGE:
        return 413;
    case STATUS_RATE_LIMITED:
        return 429;
    case STATUS_INVALID_PARAMS:
    case STATUS_INVALID_REQUEST:
    case STATUS_PARSE_ERROR:
        return 400;
    case STATUS_SPAWN_FAILED:
        return 500;
    default:
        return 503;
    }
}

static void append_on_one_line(struct buffer *out, struct slice text)
{
    size_t from = out->size;
    buffer_append(out, text);
    for (size_t index = from; index < out->size; index++)
        if ((unsigned char)out->data[index] < ' ')
            out->data[index] = ' ';
}

void exchange_add_header(struct connection *connection, const char *name, struct slice value)
{
    struct buffer *headers = &connection->exchange->headers;
    buffer_format(headers, "%s: ", name);
    append_on_one_line(headers, value);
    buffer_append_text(headers, "\r\n");
}

/* The phrase is optional, and clients go by the number. */
static const char *phrase_of(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        { 200, "OK" },
        { 201, "Created" },
        { 202, "Accepted" },
        { 204, "No Content" },
        { 302, "Found" },
        { 304, "Not Modified" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 402, "Payment Required" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 411, "Length Required" },
        { 413, "Content Too Large" },
        { 415, "Unsupported Media Type" },
        { 422, "Unprocessable Content" },
        { 426, "Upgrade Required" },
        { 429, "Too Many Requests" },
        { 500, "Internal Server Error" },
        { 503, "Service Unavailable" },
    };
    for (size_t index = 0; index < COUNT_OF(phrases); index++)
        if (phrases[index].status == status)
            return phrases[index].phrase;
    return "";
}

static void open_head(const struct exchange *exchange, unsigned status, const char *content_type, struct buffer *out)
{
    buffer_format(out, "HTTP/1.1 %u %s\r\n%s", status, phrase_of(status),
                  exchange->must_close ? "Connection: close\r\n" : "");
    buffer_append(out, buffer_slice(&exchange->headers));
    if (content_type)
        buffer_format(out, "Content-Type: %s\r\n", content_type);
}

/* A route may be running inside libwebsockets, where a connection cannot be closed, so that is left to the flush. */
void exchange_write(struct connection *connection, struct slice bytes)
{
    connection->exchange->has_failed |= bytes.size && !connection_write(connection, bytes);
    peer_request_flush(&connection->peer);
}

static void begin_last_write(struct connection *connection)
{
    connection->exchange->stage = EXCHANGE_WRITING;
    peer_set_deadline(&connection->peer, EXCHANGE_PATIENCE_MS);
    peer_request_flush(&connection->peer);
}

void exchange_respond(struct connection *connection, unsigned status, const char *content_type, struct slice body)
{
    struct exchange *exchange = connection->exchange;
    BUFFER_AUTO struct buffer response = { 0 };
    exchange->must_close |= exchange->stage == EXCHANGE_READING || exchange->next_step;
    open_head(exchange, status, content_type, &response);
    if (status != 204 && status != 304)
        buffer_format(&response, "Content-Length: %zu\r\n", body.size);
    buffer_append_text(&response, "\r\n");
    if (!lws_hdr_total_length(connection->wsi, WSI_TOKEN_HEAD_URI))
        buffer_append(&response, body);
    exchange_write(connection, buffer_slice(&response));
    begin_last_write(connection);
}

void exchange_refuse(struct connection *connection, unsigned status, const struct error *error)
{
    BUFFER_AUTO struct buffer body = { 0 };
    if (connection->exchange->refuses_in_text) {
        exchange_respond(connection, status, TEXT_TYPE, slice_of(error->text));
        return;
    }
    reply_emit_error(&body, SLICE("null"), error, NO_SLICE, connection->peer.protocol);
    exchange_respond(connection, status, JSON_TYPE, buffer_slice(&body));
}

static void on_hang_up(uv_poll_t *watcher, int status, int events)
{
    connection_close(watcher->data);
}

void exchange_begin_streaming(struct connection *connection, struct slice head, struct slice keep_alive,
                              uv_poll_cb on_readable)
{
    struct exchange *exchange = connection->exchange;
    exchange->stage = EXCHANGE_STREAMING;
    exchange->must_close = true;
    exchange->keep_alive = keep_alive;
    exchange_write(connection, head);
    peer_set_deadline(&connection->peer, connection->peer.broker->settings.keep_alive.value);
    /* libwebsockets does not read during a response, so it would spin on a socket whose other end has closed. */
    exchange->hang_up_descriptor = fcntl(lws_get_socket_fd(connection->wsi), F_DUPFD_CLOEXEC, 0);
    if (exchange->hang_up_descriptor < 0) {
        exchange->has_failed = true;
        return;
    }
    exchange->hang_up = watcher_new(&connection->peer.broker->loop, exchange->hang_up_descriptor, connection);
    uv_poll_start(exchange->hang_up, UV_READABLE | UV_DISCONNECT, on_readable);
}

void exchange_open_stream(struct connection *connection, const char *content_type)
{
    BUFFER_AUTO struct buffer head = { 0 };
    connection->exchange->must_close = true;
    open_head(connection->exchange, 200, content_type, &head);
    buffer_append_text(&head, "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n\r\n");
    exchange_begin_streaming(connection, buffer_slice(&head),
                             strcmp(content_type, EVENTS_TYPE) == 0 ? SLICE(": keep-alive\n\n") : NO_SLICE, on_hang_up);
}

static void append_event_field(struct buffer *event, const char *field, struct slice value)
{
    if (!value.data)
        return;
    buffer_append_text(event, field);
    append_on_one_line(event, value);
    buffer_append_byte(event, '\n');
}

void exchange_write_event(struct connection *connection, struct slice name, struct slice id, struct slice json)
{
    BUFFER_AUTO struct buffer event = { 0 };
    append_event_field(&event, "event: ", name);
    append_event_field(&event, "id: ", id);
    append_event_field(&event, "data: ", json);
    buffer_append_byte(&event, '\n');
    exchange_write(connection, buffer_slice(&event));
}

void exchange_end_stream(struct connection *connection)
{
    begin_last_write(connection);
}

void exchange_stream(struct connection *connection, const char *content_type)
{
    exchange_open_stream(connection, content_type);
    connection->exchange->stage = EXCHANGE_FEEDING;
}

void exchange_stream_as_given(struct connection *connection)
{
    exchange_begin_streaming(connection, NO_SLICE, NO_SLICE, on_hang_up);
    connection->exchange->stage = EXCHANGE_FEEDING;
}
