/*
 * Keeps the loop awake for a moment after a turn, while requests follow each other closely. Waking a sleeping
 * processor takes longer than serving a request, above all in a virtual machine. A quiet broker never polls.
 */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct busy_poll {
    uv_idle_t idle;
    uint64_t worked_ns;
};

void busy_poll_init(struct busy_poll *poll, uv_loop_t *loop);
/* Call at the end of every turn. */
void busy_poll_update(struct busy_poll *poll, bool has_worked);
void busy_poll_close(struct busy_poll *poll);
