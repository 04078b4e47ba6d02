/* The services that the broker knows: a key for each in the space "@services". Each call sets the job's error. */
#pragma once

#include "common/actor.h"
#include "providers/services/dsn.h"

struct service {
    const char *name;
    /* As for a db9 database, or "unknown" where db9 was asked for one and has shown none. */
    const char *state;
    bool is_db9;
    const char *id, *db9_name; /* Its database at db9, once that is known. */
    const char *parent;        /* The service that it is a branch of. */
    struct dsn dsn;            /* With no host where db9 has named none. */
    uint64_t created_ms;
    uint64_t version; /* 0 if it is not stored. */
};

/* Leaves the version 0 if there is none of that name. */
bool service_find(struct actor_job *job, const char *name, struct service *service);
bool service_require(struct actor_job *job, const char *name, struct service *service);
/* The same, and it must be ready. */
bool service_require_ready(struct actor_job *job, const char *name, struct service *service);
/* Both fail if it has changed since it was read. */
bool service_save(struct actor_job *job, struct service *service);
bool service_forget(struct actor_job *job, const struct service *service);

/* These add to an open object, and nothing secret. */
void service_emit(const struct service *service, struct buffer *out);
bool services_emit_all(struct actor_job *job, const char *key, struct buffer *out);
