/*
 * A gateway's work for a sandbox that has no network: being its database. The client speaks plainly to its own
 * loopback, and libpq signs in outside. So every driver works, TLS is checked against the real host name, and the
 * sandbox cannot choose another host, user or database.
 */
#pragma once

#include "providers/gateway/guest.h"

/* Serves one connection to its end. */
void relay_serve(const char *url, struct guest *guest);
/* Tells a client why it gets no session. */
void relay_refuse(struct guest *guest, const struct error *error);
