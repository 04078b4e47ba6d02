/* db9's REST API, with the key and the address in the broker's environment. Everything here blocks. */
#pragma once

#include "common/actor.h"
#include "common/actor_http.h"
#include "providers/services/dsn.h"
#include "providers/services/rows.h"

/* Its errors are the job's, and what it gives is in the job's arena. */
struct db9 {
    struct actor_job *job;
    struct http_client http;
    struct http_reply reply; /* The last one. */
};

#define DB9_AUTO __attribute__((cleanup(db9_fini)))
#define DB9_FOR(owner) ((struct db9){ (owner), { (owner)->cancelled } })

struct db9_database {
    const char *id, *name;
    const char *state; /* "creating", "ready", "terminated" or "error" */
    struct dsn dsn;    /* With no host if db9 did not say where it is. */
};

void db9_fini(struct db9 *db9);
/* A buffer of struct db9_database. */
bool db9_list(struct db9 *db9, struct buffer *databases);
/* By id, or else by name. Leaves the id NULL if there is none. */
bool db9_find(struct db9 *db9, const char *name, struct db9_database *database);
bool db9_get(struct db9 *db9, const char *id, struct db9_database *database);
/* A branch if `parent_id` is not NULL. It is asked for once: after a failure, see `reply.may_have_acted`. */
bool db9_create(struct db9 *db9, const char *parent_id, const char *name, struct db9_database *database);
/* One that is gone already is no failure. */
bool db9_delete(struct db9 *db9, const char *id);
/* With a short-lived token as its password. */
bool db9_lend_access(struct db9 *db9, const char *id, struct dsn *dsn);
bool db9_run(struct db9 *db9, const char *id, const struct statement *statement, struct rows *rows);
