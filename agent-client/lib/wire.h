/* The client's end of one WebSocket, on a non-blocking socket. Parsing is apart from I/O, so it can be fuzzed. */
#pragma once

#include <stdint.h>

#include "common/address.h"
#include "common/buffer.h"

struct endpoint {
    struct host_and_port where; /* An empty host means a unix socket at `path`. */
    char path[1024];
    bool is_secure;
};

struct wire {
    int socket;
    struct buffer input, output, message;
    size_t parsed; /* Of the input. */
    uint64_t mask_state;
    bool is_upgraded, is_in_message;
};

enum wire_event {
    WIRE_NOTHING, /* More input is needed. */
    WIRE_UPGRADED,
    WIRE_MESSAGE,
    WIRE_CLOSED,
};

#define NO_WIRE ((struct wire){ .socket = -1 })

/* A program that has TLS sets this. It gives a connected socket for plain bytes, or -1. */
extern int (*wire_dial_securely)(const struct endpoint *endpoint, struct error *error);

bool endpoint_parse(const char *url, struct endpoint *endpoint, struct error *error);

/* Starts to connect, and queues the handshake. */
bool wire_open(struct wire *wire, const struct endpoint *endpoint, struct error *error);
/* Safe to repeat. */
void wire_close(struct wire *wire);
void wire_queue(struct wire *wire, struct slice text);
/* Does nothing before the upgrade. The answer is input, but no event. */
void wire_ping(struct wire *wire);
/* Each moves what it can without blocking. */
bool wire_write(struct wire *wire, struct error *error);
bool wire_read(struct wire *wire, struct error *error);
/* The next thing in the input. A message is valid until the next call on the wire; WIRE_CLOSED sets the error. */
enum wire_event wire_next(struct wire *wire, struct slice *message, struct error *error);
