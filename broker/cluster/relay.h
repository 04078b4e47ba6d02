/*
 * A connection whose session is another broker's. What the owner sends goes into the peer's outbox as it is, and the
 * owner keeps it in its own until this one has written it. So flow control and hand-over work as if it were there.
 */
#pragma once

#include "broker/auth.h"
#include "broker/cluster/owners.h"

/* What differs between a WebSocket and an HTTP request. */
struct relay_kind {
    enum parcel opening;
    /* The session is here after all, or with an error, cannot be reached. Nothing was sent. */
    void (*stay)(struct peer *peer, struct slice opening, const struct error *error);
    /* Optional. Before the first bytes from the owner. */
    void (*begin)(struct peer *peer);
    /* The owner has said all; or with an error, it has gone. */
    void (*end)(struct peer *peer, const struct error *error);
};

/* Whether a peer with this claim needs a relay, if only until its session's place is known. Sets the peer's tenant. */
bool relay_is_needed(struct peer *peer, const struct claim *claim);
void relay_begin(struct peer *peer, const struct relay_kind *kind, struct slice session_id, struct slice opening);
void relay_free(struct relay *relay);
/* The door has written what it took from the outbox. */
void relay_wrote(struct relay *relay);

/* For each message of a socket that has no credential here. False if it is this broker's to run. */
bool relay_take_message(struct peer *peer, struct slice text);
/* Whether the socket has authenticated, here or at the owner. */
bool relay_is_admitted(const struct peer *peer);
