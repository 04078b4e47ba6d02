/* What `shoal top` shows: the broker and its sessions, and one of those in full. */
#pragma once

#include "broker/cli/cli.h"

struct overview {
    const char *session_id; /* The one shown in full; "" if there is no session. */
    struct json status, sessions, standalone;
    struct json session, queues, questions, events;
    struct arena arena;
};

/* With NULL, or a session that has gone, it shows the newest that is open, else the newest. */
bool overview_read(struct overview *overview, struct invocation *invocation, const char *session_id);
/* The session so many places further down the list, which wraps around. */
const char *overview_neighbour(struct overview *overview, int step);
/* In at most `rows` lines. `first_agent` is where the list of agents begins, and is moved back if that is too far. */
void overview_print(struct overview *overview, size_t rows, size_t *first_agent);
void overview_print_json(const struct overview *overview);
