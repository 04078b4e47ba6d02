#include "broker/busy_poll.h"

#include <sched.h>

enum {
    POLL_NS = 200 * 1000,
    /* Work that comes later than this after the last starts no polling. */
    CLOSE_NS = 1000 * 1000,
};

/* Redis or the client may be waiting for this very processor. */
static void on_idle(uv_idle_t *idle)
{
    sched_yield();
}

void busy_poll_init(struct busy_poll *poll, uv_loop_t *loop)
{
    uv_idle_init(loop, &poll->idle);
}

void busy_poll_update(struct busy_poll *poll, bool has_worked)
{
    if (!has_worked && !uv_is_active((uv_handle_t *)&poll->idle))
        return;
    uint64_t now_ns = uv_hrtime(), since_ns = now_ns - poll->worked_ns;
    if (has_worked)
        poll->worked_ns = now_ns;
    if (has_worked && since_ns < CLOSE_NS)
        uv_idle_start(&poll->idle, on_idle);
    else if (since_ns > POLL_NS)
        uv_idle_stop(&poll->idle);
}

void busy_poll_close(struct busy_poll *poll)
{
    uv_close((uv_handle_t *)&poll->idle, NULL);
}
