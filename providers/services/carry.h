/* Carrying a session's bytes between a sandbox and a connection that libpq has opened and no longer uses. */
#pragma once

#include "providers/gateway/guest.h"
#include "providers/services/dsn.h"

/* Returns when either side has closed. The connection is then fit only for PQfinish. */
void carry_session(struct guest *guest, PGconn *connection);
