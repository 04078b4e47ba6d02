/*
 * Many connections, and a few notices, within one duplex: how the descriptors that a supervisor shares with its monitor
 * reach another machine. Each connection has a window, so one that is not read holds up no other. Neither end trusts
 * the other.
 */
#pragma once

#include <poll.h>

#include "common/error.h"
#include "common/parcel.h"

enum passage_kind {
    /* The tunnel's own, about a connection. */
    PASSAGE_DATA = 1,
    PASSAGE_END,    /* No more will be written. */
    PASSAGE_DEAF,   /* No more will be read. */
    PASSAGE_CREDIT, /* `number` more bytes may be sent. */
    /* From here on they are for its owner: see outpost_files.h. */
    PASSAGE_FIRST_OWN,
};

struct passage {
    uint32_t kind, connection, number, size;
};

/* Zeroed is ready, but one end sets `last_id` to 1, so that the two never choose the same id. */
struct tunnel {
    struct duplex duplex;
    struct buffer connections;
    size_t taken; /* Of the duplex's incoming bytes. */
    uint32_t last_id;
    bool is_broken; /* The other end broke a rule. */
};

void tunnel_fini(struct tunnel *tunnel);
void tunnel_send(struct tunnel *tunnel, struct passage passage, struct slice bytes);
/* Whether so little waits to be confirmed that more may be read. */
bool tunnel_has_room(const struct tunnel *tunnel);
/* The next passage that is the owner's. Its bytes last until the next call. */
bool tunnel_next(struct tunnel *tunnel, struct passage *passage, struct slice *bytes);

/* Takes a socket, and tells the other end of it in a passage of the owner's, whose `connection` it fills in. */
void tunnel_offer(struct tunnel *tunnel, int socket, struct passage passage, struct slice bytes);
/* Takes a socket for a connection that the other end has offered; -1 refuses it. */
void tunnel_join(struct tunnel *tunnel, uint32_t id, int socket);
/* The same with a unix socket that may take a while to be there. The path must last that long. */
void tunnel_dial(struct tunnel *tunnel, uint32_t id, const char *path, uint64_t patience_ms);
/* How many of the connections the other end has offered. */
size_t tunnel_count_joined(const struct tunnel *tunnel);
size_t tunnel_count_offered(const struct tunnel *tunnel);

/* Polls the connections together with the owner's descriptors; tunnel_move then does what they are ready for. */
void tunnel_wait(struct tunnel *tunnel, struct pollfd *others, size_t count, int timeout_ms);
void tunnel_move(struct tunnel *tunnel);
