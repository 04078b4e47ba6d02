/*
 * Failed logins, counted by where they come from. A source that has had too many is refused, unseen, any secret that
 * could be guessed. The table has a fixed size, and a source that loses its place is only forgotten.
 */
#pragma once

#include <sys/socket.h>

#include "broker/peer.h"

/* An IPv4 address, or an IPv6 network of 64 bits; 0 for a unix socket, which is never refused. */
uint64_t login_source(const struct sockaddr *address);

bool logins_check(const struct peer *peer, struct error *error);
/* A client that repeats one stale token is not guessing, so that counts once. */
void logins_note_failure(const struct peer *peer, struct slice token);
