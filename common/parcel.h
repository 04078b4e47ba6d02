/*
 * Two streams of bytes, one each way, over carriers that may lose, repeat, reorder or cut what they are given. Each
 * side keeps what it has sent until the other confirms it. A parcel is one line of text that needs no quoting in a
 * shell, so it can go in a command, and be picked out of whatever else a login prints.
 */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

enum {
    PARCEL_BYTES_MAX = 512 * 1024,
    /* What a line has besides the base64 of its bytes. */
    PARCEL_OVERHEAD = 100,
};

/* Zeroed is the start. The owner appends to `outgoing`, and takes from `incoming`. */
struct duplex {
    struct buffer outgoing, incoming;
    uint64_t confirmed; /* The offset of the first byte in `outgoing`. */
    uint64_t received;
};

struct parcel {
    uint64_t offset;
    /* For an answer: how long it may wait for bytes, and how many it may have. With 0 bytes, answers never end. */
    uint64_t wait_ms, answer_max;
};

enum parcel_fate {
    PARCEL_NONE, /* The line is something else, or was cut. */
    PARCEL_TAKEN,
    PARCEL_MISFIT, /* It leaves a gap, or confirms what was never sent. */
};

static inline uint64_t duplex_end(const struct duplex *duplex)
{
    return duplex->confirmed + duplex->outgoing.size;
}

void duplex_fini(struct duplex *duplex);
/* Appends a line with the unconfirmed bytes from the parcel's offset on, and returns the offset after them. */
uint64_t parcel_write(const struct duplex *duplex, struct parcel parcel, size_t size_max, struct buffer *out);
enum parcel_fate parcel_read(struct duplex *duplex, struct slice line, struct parcel *parcel);

/* Parcels on a non-blocking socket. */
struct courier {
    int socket;
    struct buffer input, output;
    uint64_t sent, told; /* How far it has carried the outgoing bytes, and confirmed the incoming ones. */
};

void courier_fini(struct courier *courier);
/* For poll(2). */
short courier_events(const struct courier *courier);
/* Takes what has arrived. Returns the number of parcels, with the last in `parcel`; -1 if the socket is of no more use.
 */
int courier_receive(struct courier *courier, struct duplex *duplex, struct parcel *parcel);
/* Queues a parcel with the bytes that it has not carried yet. */
void courier_load(struct courier *courier, const struct duplex *duplex, struct parcel parcel, size_t size_max);
/* Whether it is idle, and there are bytes to carry or many to confirm. */
bool courier_is_due(const struct courier *courier, const struct duplex *duplex);
bool courier_flush(struct courier *courier);
