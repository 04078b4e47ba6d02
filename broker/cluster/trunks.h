/*
 * The links between brokers. Each broker calls every other, and that trunk carries all the strands that it opens there.
 * A strand stands for one caller. Its parcels arrive in order, and so do the openings of a trunk's strands.
 */
#pragma once

#include "broker/cluster/channel.h"
#include "broker/cluster/roster.h"
#include "common/table.h"

/* Brokers of different releases may meet, so only add to the end. */
enum parcel {
    PARCEL_PING,
    /* These open a strand. */
    PARCEL_CALL,   /* The size of what follows next, the caller's standing as JSON, and one request. */
    PARCEL_SOCKET, /* A WebSocket's first message. */
    PARCEL_HTTP,   /* A whole request. */

    PARCEL_DATA,     /* Inwards, a WebSocket's message. Outwards, bytes for the caller. */
    PARCEL_TAKEN,    /* How many more bytes of the other end's data have been dealt with, as a varint. */
    PARCEL_ADMITTED, /* The WebSocket has authenticated. */
    PARCEL_REFUSED,  /* The call never reached a method, for this reason; or the WebSocket is a stranger again. */
    /* After these the strand is closed already. */
    PARCEL_END,
    PARCEL_BROKEN, /* Is never sent: the trunk has failed, for this cause. */
};

struct trunk {
    struct channel channel;
    struct link link;
    struct cluster *cluster;
    struct tenure tenure; /* Of the broker that was called; term 0 where this one was. */
    struct table strands;
    uint64_t last_id;
    bool was_ready;
};

/* Zeroed is closed. */
struct strand {
    struct table_entry entry;
    uint64_t id;
    struct trunk *trunk;
    /* Never from inside a handler. */
    void (*receive)(struct strand *strand, enum parcel kind, struct slice payload);
};

struct trunks {
    struct link all;
    SSL_CTX *tls;
    struct address address;
    const char *advertised; /* NULL where that depends on the way to Redis. */
    int listener;
    uv_poll_t *watcher;
    struct error complaint; /* The last that was logged. */
};

/* Listens. Blocks to resolve names. Call trunks_stop even if it fails. */
bool trunks_start(struct cluster *cluster, struct error *error);
void trunks_stop(struct cluster *cluster);
/* For the roster. Redis must be connected. */
const char *trunks_address(struct cluster *cluster, struct arena *arena);
/* Calls the brokers that have no trunk, and fails the trunks of those that are silent or gone. */
void trunks_tend(struct cluster *cluster);
void trunks_fail_all(struct cluster *cluster, const char *cause);
/* Frees the trunks that have failed, telling their strands. */
void trunks_settle(struct cluster *cluster);
bool trunks_have_work(const struct cluster *cluster);
void trunks_flush(struct cluster *cluster);
/* To that node's broker, though perhaps not connected yet. NULL if there is none. */
struct trunk *trunk_to(const struct cluster *cluster, uint64_t node);

/* `receive` must be set. An `id` of 0 takes a new one. */
void strand_attach(struct strand *strand, struct trunk *trunk, uint64_t id);
/* These do nothing on a closed strand. */
void strand_send(struct strand *strand, enum parcel kind, struct slice payload);
void strand_send_taken(struct strand *strand, uint64_t size);
void strand_close(struct strand *strand);
/* The number in a PARCEL_TAKEN. */
uint64_t parcel_taken(struct slice payload);
/* Hands each whole parcel of the input to its strand. */
void strands_receive(struct channel *channel);
void strands_ping(struct trunk *trunk);
void strands_break(struct trunk *trunk);
