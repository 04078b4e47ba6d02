/* Where a PostgreSQL database is and how to sign in to it. libpq reads the URL, so it means here what it does to psql.
 */
#pragma once

#include <postgresql/libpq-fe.h>

#include "common/options.h"

struct dsn {
    const char *host, *port, *user, *database;
    const char *password;  /* NULL for none. */
    struct words settings; /* Whatever else the URL has, such as sslmode: a name, its value, a name, and so on. */
};

/* No error quotes the URL. */
bool dsn_read(const char *url, struct dsn *dsn, struct arena *arena, struct error *error);
/* A URL that dsn_read turns back into the same, with the password as http_escape spells it. */
const char *dsn_url(const struct dsn *dsn, struct arena *arena);
/* NULL if the URL has no such setting. */
const char *dsn_setting(const struct dsn *dsn, const char *name);

/*
 * Blocks until it is signed in; NULL if that fails, `cancelled` becomes readable, or the steady deadline passes.
 * `overrides` is like `settings`, and ends with NULL.
 */
PGconn *dsn_connect(const struct dsn *dsn, const char *const *overrides, int cancelled, uint64_t deadline_ms,
                    struct error *error);
/* Waits for poll(2)'s events on the connection's socket, with the same two ways to fail. */
bool connection_await(const PGconn *connection, short events, int cancelled, uint64_t deadline_ms, struct error *error);
/* Sets the error to libpq's account of the last failure, on one line. Returns false. */
bool connection_fail(const PGconn *connection, enum status status, struct error *error);
