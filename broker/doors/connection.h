/* One accepted socket, which libwebsockets parses: first as HTTP, and after an upgrade as a WebSocket. */
#pragma once

#include <libwebsockets.h>

#include "broker/peer.h"

struct connection {
    struct peer peer;
    struct link link;
    struct lws *wsi;
    struct buffer input;       /* The message or body that has partly arrived. */
    struct buffer backlog;     /* WebSocket messages that came while the peer had to wait; each after its size. */
    struct exchange *exchange; /* The HTTP request being served. */
    bool is_paused, is_dead;
};

static inline struct connection *connection_of(struct peer *peer)
{
    return CONTAINER_OF(peer, struct connection, peer);
}

/*
 * Writes at once rather than from a writeable callback, which halves the cost of a round trip. libwebsockets keeps
 * what the socket does not take; nothing more may be written until connection_is_busy is false again.
 */
bool connection_write(struct connection *connection, struct slice bytes);
bool connection_is_busy(const struct connection *connection);
/* The other end has gone, or will be given nothing more. */
void connection_abandon(struct connection *connection);

/* These two are not for use inside a libwebsockets callback. The connection is freed on a later turn. */
void connection_pause(struct connection *connection, bool is_paused);
void connection_close(struct connection *connection);

extern const struct door websocket_door, http_door;

/* Each returns what the libwebsockets callback should. */
int websocket_event(struct connection *connection, enum lws_callback_reasons reason, struct slice bytes);
int http_event(struct connection *connection, enum lws_callback_reasons reason, struct slice bytes);
void http_forget(struct connection *connection);
