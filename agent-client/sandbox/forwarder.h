/* Offers the broker's socket on the sandbox's own loopback, for clients that need a URL. */
#pragma once

#include "common/error.h"

/* Listens at once, and serves from threads for as long as the process lives. */
bool forwarder_start(unsigned port, const char *socket_path, struct error *error);
/* Runs a detached thread with a small stack. */
bool thread_start(void *(*run)(void *argument), void *argument);
