/* The bytes waiting for one peer, in order. The newest may be held until the store confirms what they show. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

/* Zeroed is empty. */
struct outbox {
    struct buffer bytes;
    size_t taken;     /* By the door, from the front. */
    uint64_t dropped; /* Bytes that were before `bytes`; positions count from the first ever. */
    size_t size_hint;
    /* Two are enough: one for the round in flight, and one for the round that is gathering. */
    struct hold {
        uint64_t ticket;
        size_t from;
    } holds[2];
};

/* The buffer to append about `size` bytes to. They are held for `ticket` unless it is 0, and behind earlier holds. */
struct buffer *outbox_extend(struct outbox *outbox, uint64_t ticket, size_t size);
void outbox_release(struct outbox *outbox, uint64_t confirmed_ticket);
/* Moves what is held into `held`. */
void outbox_withdraw(struct outbox *outbox, struct buffer *held);
/* What may be written now. */
struct slice outbox_released(const struct outbox *outbox);
void outbox_take(struct outbox *outbox, size_t size);
void outbox_fini(struct outbox *outbox);

static inline size_t outbox_size(const struct outbox *outbox)
{
    return outbox->bytes.size - outbox->taken;
}

static inline bool outbox_is_holding(const struct outbox *outbox)
{
    return outbox->holds[0].ticket;
}

static inline uint64_t outbox_start(const struct outbox *outbox)
{
    return outbox->dropped + outbox->taken;
}

static inline uint64_t outbox_end(const struct outbox *outbox)
{
    return outbox->dropped + outbox->bytes.size;
}
