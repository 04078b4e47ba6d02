/*
 * One accepted socket. libwebsockets reads it: first as HTTP, which it parses, and after an upgrade as plain bytes.
 * Everything that the broker writes goes through connection.c.
 */
#pragma once

#include <libwebsockets.h>

#include "broker/doors/rota.h"
#include "broker/peer.h"
#include "common/frame_reader.h"

struct connection {
    struct peer peer;
    struct link link, queued;
    struct rota *rota;
    struct lws *wsi;
    struct buffer input;  /* The body that has partly arrived, or frames that have to wait. */
    struct buffer unsent; /* What was written, and the socket has not taken. */
    size_t unsent_from;
    struct exchange *exchange; /* The HTTP request being served. */
    struct frame_reader frames;
    struct buffer pongs;
    enum {
        FRAMES_FLOWING,
        FRAMES_LOST,  /* Where the next one starts is unknown, so input is dropped. */
        FRAMES_ENDED, /* By the client's close frame. */
    } framing;
    bool asks_for_websocket, is_paused, is_dead;
};

static inline struct connection *connection_of(struct peer *peer)
{
    return CONTAINER_OF(peer, struct connection, peer);
}

/*
 * Writes at once rather than from a writeable callback, which halves the cost of a round trip. What the socket does
 * not take is kept, and the connection is busy until that has gone. False if the socket has failed.
 */
bool connection_write(struct connection *connection, struct slice bytes);
bool connection_is_busy(const struct connection *connection);
/* The socket has room again. */
bool connection_write_unsent(struct connection *connection);
/* The other end sees the end of the stream, and may still send. */
void connection_end_output(struct connection *connection);
/* The other end has gone, or will be given nothing more. */
void connection_abandon(struct connection *connection);

/* These two are not for use inside a libwebsockets callback. The connection is freed on a later turn. */
void connection_pause(struct connection *connection, bool is_paused);
void connection_close(struct connection *connection);

extern const struct door websocket_door, http_door;

/* Each returns what the libwebsockets callback should. */
int http_event(struct connection *connection, enum lws_callback_reasons reason, struct slice bytes);
int handshake_event(struct connection *connection, enum lws_callback_reasons reason, char *text);

/* Adds the response that grants the upgrade; false if the request is no proper one. */
bool handshake_accept(struct connection *connection, struct buffer *response);

void http_forget(struct connection *connection);
void websocket_receive(struct connection *connection, struct frame_input input);
/* Runs a share of the frames that had to wait. */
void websocket_resume(struct connection *connection);
/* The socket is closing. Runs what came before that and was only waiting for its turn. */
void websocket_finish(struct connection *connection);
