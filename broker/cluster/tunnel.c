#include "broker/cluster/tunnel.h"

#include <ctype.h>

#include "broker/cluster/relay.h"

/* libwebsockets 4.1 cannot list the headers that it has no token for, so these are those that such routes read. */
static const char *const other_headers[] = {
    "x-session-id:", "x-sandbox-name:", "x-shoal-protocol:", "last-event-id:",     "mcp-protocol-version:",
    "mcp-method:",   "mcp-name:",       "a2a-version:",      "x-forwarded-proto:",
};

static const enum lws_token_indexes known_headers[] = {
    WSI_TOKEN_HOST,        WSI_TOKEN_ORIGIN,      WSI_TOKEN_HTTP_AUTHORIZATION, WSI_TOKEN_X_AUTH_TOKEN,
    WSI_TOKEN_HTTP_COOKIE, WSI_TOKEN_HTTP_ACCEPT, WSI_TOKEN_HTTP_CONTENT_TYPE,  WSI_TOKEN_KEY,
    WSI_TOKEN_PROTOCOL,
};

static void append_escaped(struct buffer *out, struct slice text, char kept)
{
    for (size_t index = 0; index < text.size; index++)
        if (isalnum((unsigned char)text.data[index]) || text.data[index] == kept)
            buffer_append_byte(out, text.data[index]);
        else
            buffer_format(out, "%%%02X", (unsigned char)text.data[index]);
}

static void append_request_line(struct connection *connection, struct buffer *out)
{
    for (const unsigned char *verb = lws_token_to_string(connection->exchange->route->verb); isalpha(*verb); verb++)
        buffer_append_byte(out, (char)toupper(*verb));
    buffer_append_byte(out, ' ');
    append_escaped(out, connection->exchange->path, '/');
    struct slice argument;
    for (int index = 0; (argument = exchange_argument(connection, index)).data; index++) {
        buffer_append_byte(out, index ? '&' : '?');
        append_escaped(out, slice_split(&argument, '='), '-');
        buffer_append_text(out, argument.data ? "=" : "");
        append_escaped(out, argument, '-');
    }
    buffer_append_text(out, " HTTP/1.1\r\n");
}

static void append_header(struct buffer *out, const char *name, struct slice value)
{
    if (value.size && !memchr(value.data, '\n', value.size) && !memchr(value.data, '\r', value.size))
        buffer_format(out, "%s %.*s\r\n", name, SLICE_ARGS(value));
}

static void write_request(struct connection *connection, struct buffer *out)
{
    append_request_line(connection, out);
    for (size_t index = 0; index < COUNT_OF(known_headers); index++)
        append_header(out, (const char *)lws_token_to_string(known_headers[index]),
                      exchange_known_header(connection, known_headers[index]));
    for (size_t index = 0; index < COUNT_OF(other_headers); index++)
        append_header(out, other_headers[index], exchange_header(connection, other_headers[index]));
    if (connection->input.size || connection->exchange->route->verb == WSI_TOKEN_POST_URI)
        buffer_format(out, "Content-Length: %zu\r\n", connection->input.size);
    buffer_append_text(out, "Connection: close\r\n\r\n");
    buffer_append(out, buffer_slice(&connection->input));
}

/* With an error too, since each route has its own form of refusal. */
static void run_here(struct peer *peer, struct slice request, const struct error *error)
{
    struct connection *connection = connection_of(peer);
    struct exchange *exchange = connection->exchange;
    if (!exchange->judged_in.size || exchange->route->guard(connection))
        exchange->route->run(connection);
    buffer_fini(&connection->input);
}

static void begin_response(struct peer *peer)
{
    buffer_fini(&connection_of(peer)->input);
    exchange_stream_as_given(connection_of(peer));
}

/* A response that has begun ends with its connection, which the door closes as it finds no relay. */
static void end_response(struct peer *peer, const struct error *error)
{
    struct connection *connection = connection_of(peer);
    if (connection->exchange->stage == EXCHANGE_RUNNING)
        exchange_refuse(connection, 503,
                        error ?: &(struct error){ STATUS_STORE_UNAVAILABLE, "the session's broker is too busy" });
    peer_request_flush(peer);
}

/* Without a session if the request runs wherever it arrives. */
static struct claim claim_of(struct connection *connection)
{
    const struct exchange *exchange = connection->exchange;
    struct claim claim = { exchange->claim.token };
    if (exchange->judged_in.size) {
        claim = (struct claim){ .session_id = exchange->judged_in };
    } else if (strstr(exchange->route->path, "{session}")) {
        claim.session_id = exchange_segment(connection, "session");
        claim.published = exchange_segment(connection, "agent");
        claim.tenant = label_take_tenant(&claim.session_id);
    } else if (exchange->route->takes_seat) {
        claim.session_id =
            exchange->claim.session_id.size ? exchange->claim.session_id : exchange_query(connection, "sessionId=");
    }
    return claim;
}

bool tunnel_take(struct connection *connection)
{
    static const struct relay_kind http_relay = { PARCEL_HTTP, run_here, begin_response, end_response };
    BUFFER_AUTO struct buffer request = { 0 };
    struct claim claim = claim_of(connection);
    if (!claim.session_id.size)
        return false;
    if (!relay_is_needed(&connection->peer, &claim) || !auth_may_pass_on(&connection->peer, &claim)) {
        run_here(&connection->peer, NO_SLICE, NULL);
        return true;
    }
    write_request(connection, &request);
    relay_begin(&connection->peer, &http_relay, claim.session_id, buffer_slice(&request));
    return true;
}
