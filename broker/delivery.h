/* From a mailbox to a peer: to a waiting message.recv if there is one, else to the sockets open under that name. */
#pragma once

#include "broker/peer.h"

enum {
    WINDOW_DEFAULT = 1024,
};

/* Starts pushes to a socket, with at most `window` messages unacknowledged. */
void delivery_open_window(struct peer *peer, size_t window);
/* Notes whose mail a record may have changed, and sends the notifications it calls for. */
void delivery_observe(struct room *room, const struct record *record);
/* Sends those notifications again, for the events that turned out to have been stored. */
void delivery_announce_since(struct room *room, uint64_t after);
/* Dismisses peers that have lost their right to the seat, hands out its mail, and frees it if it is empty. */
void delivery_serve(struct seat *seat);
void seat_free(struct seat *seat);
/* The room's session has been replaced. */
void delivery_reseat(struct seat *seat);

/* Under protocol 1: these messages, a list of varints, are in the output queued so far. */
void delivery_expect(struct peer *peer, struct slice ids);
/* Acknowledges those of them that have been written. */
void delivery_confirm(struct peer *peer);
/* Gives back, without blame, whatever the peer holds, to be offered to it again. */
void delivery_rewind(struct peer *peer);
