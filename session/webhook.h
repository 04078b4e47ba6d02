/* Where a session's events are posted, and how far each receiver has confirmed them. */
#pragma once

#include "session/session.h"

struct webhook {
    struct table_entry entry;
    uint64_t id, cursor;
    struct slice url, pattern;
    struct slice secret; /* Sealed by the host. */
};

struct webhook *webhook_find(const struct session *session, uint64_t id);
/* Copies `webhook`, and gives the copy its id. */
struct webhook *webhook_add(struct session *session, const struct webhook *webhook, struct error *error);
void webhook_advance(struct session *session, const struct webhook *webhook, uint64_t cursor);
void webhook_remove(struct session *session, uint64_t id);
