/* SQL on any PostgreSQL server, through libpq. Each call has a connection of its own, and blocks. */
#pragma once

#include "providers/services/dsn.h"
#include "providers/services/rows.h"

/* Of several statements, which are one transaction, it gives the last one's rows. Giving up cancels it on the server.
 */
bool postgres_run(const struct dsn *dsn, const struct statement *statement, int cancelled, struct rows *rows,
                  struct error *error);
/* What cancels the running statement with that tag, and gives a row if there is one. The tag must be a plain name. */
const char *postgres_cancelling_sql(const char *tag, struct arena *arena);
