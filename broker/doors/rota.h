/*
 * Keeps turns short while some sockets send requests in bulk. A turn runs a share of those, and the other such sockets
 * queue for the turns that follow. A socket that sends little is served at once, and so are Redis's replies, so a quiet
 * session waits for one share of a flood rather than for all of it.
 */
#pragma once

#include <uv.h>

#include "common/list.h"

struct rota {
    struct link queue;        /* Of connections. */
    size_t request_count;     /* Run in this turn. */
    uintptr_t bulk_room;      /* The session that last sent in bulk. Only compared, since it may have gone. */
    uint64_t shared_until_ms; /* Another session has been heard lately. */
    uv_idle_t awake;
};

struct connection;

void rota_init(struct rota *rota, uv_loop_t *loop);
/* Notes that the connection has sent that much, and tells whether it may be run now. */
bool rota_admit(struct rota *rota, const struct connection *connection, size_t input_size);
/* Does nothing if it is in the queue already. */
void rota_join(struct rota *rota, struct connection *connection);
/* Starts a turn, and gives its share to those at the front. */
void rota_serve(struct rota *rota);
void rota_close(struct rota *rota);
