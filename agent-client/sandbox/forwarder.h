/* Carries connections across the sandbox's wall: to the broker and the gateway, and from an exposed port. */
#pragma once

#include "common/error.h"

/* Each serves the listener from threads, for as long as the process lives. */
bool forwarder_to_socket(int listener, const char *path, struct error *error);
/* To the sandbox's own loopback. */
bool forwarder_to_port(int listener, unsigned port, struct error *error);
/* Runs a detached thread with a small stack. */
bool thread_start(void *(*run)(void *argument), void *argument);
