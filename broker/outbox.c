#include "broker/outbox.h"

#include "common/clock.h"

enum {
    SIZE_HINT_MAX = 1 << 20,
};

struct buffer *outbox_extend(struct outbox *outbox, uint64_t ticket, size_t size)
{
    struct hold *holds = outbox->holds;
    if (ticket > holds[0].ticket && ticket > holds[1].ticket) {
        struct hold *hold = &holds[holds[0].ticket != 0];
        *hold = (struct hold){ ticket, hold->ticket ? hold->from : outbox->bytes.size };
    }
    buffer_reserve(&outbox->bytes, outbox->bytes.capacity ? size : greater(size, outbox->size_hint));
    return &outbox->bytes;
}

void outbox_release(struct outbox *outbox, uint64_t confirmed_ticket)
{
    while (outbox_is_holding(outbox) && outbox->holds[0].ticket <= confirmed_ticket) {
        outbox->holds[0] = outbox->holds[1];
        outbox->holds[1] = (struct hold){ 0 };
    }
}

void outbox_withdraw(struct outbox *outbox, struct buffer *held)
{
    if (!outbox_is_holding(outbox))
        return;
    buffer_append(held, slice_after(buffer_slice(&outbox->bytes), outbox->holds[0].from));
    outbox->bytes.size = outbox->holds[0].from;
    outbox_release(outbox, UINT64_MAX);
}

struct slice outbox_released(const struct outbox *outbox)
{
    size_t end = outbox_is_holding(outbox) ? outbox->holds[0].from : outbox->bytes.size;
    return slice_after(slice_head(buffer_slice(&outbox->bytes), end), outbox->taken);
}

void outbox_take(struct outbox *outbox, size_t size)
{
    outbox->taken += size;
    /* Moving what is left costs no more than what was taken. */
    if (outbox->taken < outbox_size(outbox))
        return;
    outbox->size_hint = lesser(outbox->bytes.size, SIZE_HINT_MAX);
    outbox->dropped += outbox->taken;
    for (size_t index = 0; index < COUNT_OF(outbox->holds); index++)
        outbox->holds[index].from -= outbox->holds[index].ticket ? outbox->taken : 0;
    buffer_drop_front(&outbox->bytes, outbox->taken);
    outbox->taken = 0;
    /* An idle connection keeps no buffer. */
    if (!outbox->bytes.size)
        buffer_fini(&outbox->bytes);
}

void outbox_fini(struct outbox *outbox)
{
    buffer_fini(&outbox->bytes);
    *outbox = (struct outbox){ 0 };
}
