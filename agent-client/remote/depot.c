/* Each `carry` connects here. Only the newest is answered with bytes, so a new one need not wait for a long poll. */
#include <sys/socket.h>

#include "agent-client/remote/outpost.h"
#include "common/clock.h"

enum {
    /* Every answer costs the bridge a command, so one waits this long for what follows its first bytes. */
    GATHER_MS = 3,
};

void depot_init(struct depot *depot, int listener)
{
    *depot = (struct depot){ listener, .due_ms = CLOCK_NEVER };
    for (size_t index = 0; index < COURIERS_MAX; index++)
        depot->couriers[index].socket = -1;
}

void depot_watch(const struct depot *depot, struct pollfd *watched)
{
    for (size_t index = 0; index < COURIERS_MAX; index++)
        watched[index] = (struct pollfd){ depot->couriers[index].socket, courier_events(&depot->couriers[index]), 0 };
    watched[COURIERS_MAX] = (struct pollfd){ depot->listener, POLLIN, 0 };
}

static void let_go(struct depot *depot)
{
    depot->is_leaving[depot->current - depot->couriers] = true;
    depot->current = NULL;
    depot->due_ms = CLOCK_NEVER;
}

static void dismiss(struct depot *depot, size_t index)
{
    if (depot->current == &depot->couriers[index])
        let_go(depot);
    courier_fini(&depot->couriers[index]);
    depot->is_leaving[index] = false;
}

static void admit(struct depot *depot)
{
    size_t index = 0;
    while (index < COURIERS_MAX && depot->couriers[index].socket >= 0)
        index++;
    if (index == COURIERS_MAX)
        dismiss(depot, index = depot->arrivals++ % COURIERS_MAX);
    depot->couriers[index].socket = accept4(depot->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void make_current(struct depot *depot, struct courier *courier, const struct duplex *duplex, struct parcel terms)
{
    if (depot->current) {
        courier_load(depot->current, duplex, (struct parcel){ 0 }, 0);
        let_go(depot);
    }
    depot->current = courier;
    depot->terms = terms;
    /* One that follows hears at once that it has got through. */
    depot->due_ms = clock_steady_ms() + (terms.answer_max ? terms.wait_ms : 0);
}

void depot_receive(struct depot *depot, struct duplex *duplex, const struct pollfd *watched)
{
    for (size_t index = 0; index < COURIERS_MAX; index++) {
        struct courier *courier = &depot->couriers[index];
        struct parcel terms;
        int count = watched[index].revents ? courier_receive(courier, duplex, &terms) : 0;
        if (count < 0)
            dismiss(depot, index);
        else if (count && courier != depot->current && !depot->is_leaving[index])
            make_current(depot, courier, duplex, terms);
    }
    if (watched[COURIERS_MAX].revents)
        admit(depot);
}

static void answer_once(struct depot *depot, const struct duplex *duplex)
{
    if (duplex->outgoing.size)
        depot->due_ms = lesser(depot->due_ms, clock_steady_ms() + GATHER_MS);
    if (clock_left_ms(depot->due_ms) && duplex->outgoing.size < depot->terms.answer_max)
        return;
    courier_load(depot->current, duplex, (struct parcel){ 0 }, depot->terms.answer_max);
    let_go(depot);
}

static void follow(struct depot *depot, const struct duplex *duplex)
{
    if (!courier_is_due(depot->current, duplex) && clock_left_ms(depot->due_ms))
        return;
    if (!depot->current->output.size)
        courier_load(depot->current, duplex, (struct parcel){ 0 }, PARCEL_BYTES_MAX);
    depot->due_ms = clock_steady_ms() + depot->terms.wait_ms;
}

void depot_answer(struct depot *depot, const struct duplex *duplex)
{
    for (size_t index = 0; index < COURIERS_MAX; index++)
        if (!courier_flush(&depot->couriers[index]) ||
            (depot->is_leaving[index] && !depot->couriers[index].output.size))
            dismiss(depot, index);
    if (depot->current && depot->terms.answer_max)
        answer_once(depot, duplex);
    else if (depot->current)
        follow(depot, duplex);
}
