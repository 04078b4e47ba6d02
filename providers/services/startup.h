/* The few messages of PostgreSQL's protocol that come before a session. No I/O. */
#pragma once

#include "common/options.h"

enum {
    STARTUP_SIZE_MAX = 10000, /* As in the server. */
};

enum startup_kind {
    STARTUP_INCOMPLETE,
    STARTUP_ENCRYPTION, /* It asks for TLS or GSSAPI first. */
    STARTUP_CANCEL,
    STARTUP_SESSION,
};

struct startup {
    enum startup_kind kind;
    size_t size;
    uint32_t process, key; /* What to cancel. */
    const char *user, *database;
    struct words settings; /* Names and values by turns. */
};

/* Reads a client's first packet from the start of the input. */
bool startup_read(struct slice input, struct startup *startup, struct arena *arena, struct error *error);

/* What a server says: a type and a body, which the next two help to make. */
void backend_put_message(struct buffer *out, char type, struct slice body);
void backend_put_number(struct buffer *body, uint32_t number);
void backend_put_text(struct buffer *body, const char *text);
void backend_put_refusal(struct buffer *out, const struct error *error);
