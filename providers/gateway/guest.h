/* One connection from the sandbox: requests in, bytes out. It belongs to one thread, and everything here may block. */
#pragma once

#include "common/chunked.h"
#include "providers/gateway/head.h"

struct guest {
    int socket;          /* Non-blocking. */
    struct buffer input; /* Received, and not yet taken. */
    struct buffer head_text;
    struct head head; /* Of the current request. */
    uint64_t body_left;
    struct chunked chunked;
};

/* Adds what has arrived to the input. False once the guest has closed its side. */
bool guest_receive(struct guest *guest);
/* Waits for the next request's head. False if there is none; a bad one has then been answered. */
bool guest_read_head(struct guest *guest);
/* Appends what has arrived of the body, at most `size_max` bytes. False if its framing is broken. */
bool guest_take_body(struct guest *guest, size_t size_max, struct buffer *out);
bool guest_has_sent_body(const struct guest *guest);
bool guest_send(struct guest *guest, struct slice bytes);
/* The gateway's own answer, after which the connection must be closed; `status` is like "403 Forbidden". Returns false.
 */
bool guest_refuse(struct guest *guest, const char *status, const char *sentence);
/* Waits up to `patience_ms` for the guest to close first, and frees everything. */
void guest_close(struct guest *guest, uint64_t patience_ms);
