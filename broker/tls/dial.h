/* Calling a broker over TCP. Its certificate must name the host, and lead to SSL_CERT_FILE or a system authority. */
#pragma once

#include "agent-client/lib/wire.h"

/* The process's own, which all of these go through. NULL on failure. */
struct splicer *dial_splicer(struct error *error);
/*
 * Blocks, for at most that long at each step, until it is connected and any certificate is checked. Returns a socket
 * for plain bytes that does not block, or -1.
 */
int dial_within(const struct endpoint *endpoint, int patience_ms, struct error *error);
/* For wire_dial_securely. */
int dial(const struct endpoint *endpoint, struct error *error);
