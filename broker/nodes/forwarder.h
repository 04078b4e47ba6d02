/*
 * On an attached node, this stands where a broker would. It owns the sockets that sandboxes and the node's actor call,
 * and carries each connection to whichever of the brokers is well.
 */
#pragma once

#include "common/error.h"

#define NODE_LINK_PATH "/nodes/link"

/* `urls` is a list with commas. Fails for a bad URL, certificate or token, but not for a broker that is away. */
struct forwarder *forwarder_new(const char *urls, const char *token, struct error *error);
/* Takes a listener, and serves it until the process ends. An actor's connections go to the broker's actors' socket. */
bool forwarder_serve(struct forwarder *forwarder, int listener, bool is_for_actor, struct error *error);
