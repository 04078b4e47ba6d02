/* The TCP port and the unix socket, and the libwebsockets context that serves both. */
#pragma once

#include "broker/broker.h"

/* Binds, so that a busy port is found early, and sets broker->url. Nothing is accepted yet. */
bool listeners_start(struct broker *broker, struct error *error);
/* Safe to repeat, which also resumes a listener that ran out of descriptors. */
void listeners_accept(struct listeners *listeners);
/* Takes a connection that was made some other way, or closes it if there are too many. */
void listeners_adopt(struct listeners *listeners, int descriptor);
/* Serves input that had to wait for a later turn. */
void listeners_begin_turn(struct listeners *listeners);
/* Closes every connection. The loop must run out before listeners_free. */
void listeners_stop(struct broker *broker);
void listeners_free(struct broker *broker);
