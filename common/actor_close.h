/* Closing an nng socket without the risk of waiting for ever. */
#pragma once

#include <nng/nng.h>

/* nng 1.5 never finishes closing a pipe that was between two parts of a message, so this gives up after 2 s. */
void close_nng_socket(nng_socket socket);
