/* A session's shared keys: versioned, in order of first insertion, and able to expire or be held as a claim. */
#pragma once

#include "common/fields.h"
#include "session/session.h"

struct context_entry {
    struct table_entry entry; /* Owns the key. */
    struct link watched;
    struct slice value, writer;
    uint64_t version, expires_ms;
    bool is_claim; /* Only its writer and the orchestrator may change it, and it goes when its writer ends. */
};

struct context_write {
    struct slice writer, key, value;
    struct number if_version; /* 0 asks that the key be absent. */
    uint64_t lifetime_ms;     /* 0 for no expiry. */
};

/* NULL when absent. */
const struct context_entry *context_find(const struct session *session, struct slice key);
bool context_set(struct session *session, const struct context_write *write, struct error *error);
/* Succeeds if the key is absent, or is the writer's own claim already. */
bool context_claim(struct session *session, const struct context_write *write, struct error *error);
bool context_delete(struct session *session, const struct context_write *write, struct error *error);
