/*
 * The upgrade to a WebSocket (RFC 6455, section 4.2).
 *
 * libwebsockets reads frames a byte at a time, and cannot hand over a socket together with the input that it has read.
 * So it is shown an ordinary request, which the broker answers with 101. The first frame is then no HTTP to it, and it
 * falls back to its raw role, which passes on every byte from that frame's first.
 */
#include <strings.h>

#include "broker/doors/exchange.h"
#include "common/encoding.h"

enum {
    NONCE_SIZE_MAX = 128,
    SUBPROTOCOLS_SIZE_MAX = 128,
    SHA1_SIZE = 20,
};

static bool offers_our_subprotocol(struct lws *wsi)
{
    char offered[SUBPROTOCOLS_SIZE_MAX], *rest = offered;
    if (lws_hdr_copy(wsi, offered, sizeof offered, WSI_TOKEN_PROTOCOL) <= 0)
        return false;
    for (const char *name; (name = strsep(&rest, ", \t"));)
        if (strcmp(name, "shoal") == 0)
            return true;
    return false;
}

static void append_acceptance(struct lws *wsi, const char *key, struct buffer *response)
{
    BUFFER_AUTO struct buffer salted = { 0 };
    unsigned char digest[SHA1_SIZE];
    buffer_format(&salted, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    lws_SHA1((const unsigned char *)salted.data, salted.size, digest);
    buffer_append_text(response, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                                 "Sec-WebSocket-Accept: ");
    base64_encode(response, (struct slice){ (const char *)digest, sizeof digest });
    buffer_append_text(response,
                       offers_our_subprotocol(wsi) ? "\r\nSec-WebSocket-Protocol: shoal\r\n\r\n" : "\r\n\r\n");
}

bool handshake_accept(struct connection *connection, struct buffer *response)
{
    char key[NONCE_SIZE_MAX];
    if (!lws_hdr_total_length(connection->wsi, WSI_TOKEN_GET_URI) ||
        lws_hdr_copy(connection->wsi, key, sizeof key, WSI_TOKEN_KEY) <= 0)
        return false;
    append_acceptance(connection->wsi, key, response);
    return true;
}

static bool upgrade(struct connection *connection)
{
    struct peer *peer = &connection->peer;
    BUFFER_AUTO struct buffer response = { 0 };
    if (!handshake_accept(connection, &response)) {
        connection_write(connection, SLICE("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n"
                                           "A WebSocket handshake is a GET with a Sec-WebSocket-Key\n"));
        return false;
    }
    peer->door = &websocket_door;
    peer->protocol = 1;
    peer_set_deadline(peer, peer->broker->settings.auth_timeout.value);
    return connection_write(connection, buffer_slice(&response)) && !lws_http_transaction_completed(connection->wsi);
}

int handshake_event(struct connection *connection, enum lws_callback_reasons reason, char *text)
{
    if (reason != LWS_CALLBACK_HTTP_CONFIRM_UPGRADE && reason != LWS_CALLBACK_HTTP)
        return 0;
    if (connection->exchange || connection->peer.door == &websocket_door)
        return -1;
    const struct route *route = reason == LWS_CALLBACK_HTTP ? route_find(connection, slice_of(text)) : NULL;
    if (route && route->takes_websocket) {
        connection->asks_for_websocket = false;
        return http_event(connection, reason, slice_of(text));
    }
    if (reason == LWS_CALLBACK_HTTP)
        return upgrade(connection) ? 0 : -1;
    /* `text` is the Upgrade header itself, and libwebsockets looks at it again. This also declines HTTP/2. */
    connection->asks_for_websocket = strcasecmp(text, "websocket") == 0;
    text[0] = '\0';
    return 0;
}
