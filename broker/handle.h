/* libuv handles on the heap. A handle closes later than it is told to, so this lets its owner go at once. */
#pragma once

#include <stdlib.h>
#include <uv.h>

#include "common/memory.h"

static inline uv_timer_t *timer_new(uv_loop_t *loop, void *data)
{
    uv_timer_t *timer = memory_zeroed(sizeof *timer);
    uv_timer_init(loop, timer);
    timer->data = data;
    return timer;
}

static inline uv_poll_t *watcher_new(uv_loop_t *loop, int descriptor, void *data)
{
    uv_poll_t *watcher = memory_zeroed(sizeof *watcher);
    if (uv_poll_init(loop, watcher, descriptor) != 0)
        abort();
    watcher->data = data;
    return watcher;
}

static inline void handle_closed(uv_handle_t *handle)
{
    free(handle);
}

/* Accepts NULL. No callback follows, and a watched descriptor may be closed straight after. */
static inline void handle_free(void *handle)
{
    if (handle)
        uv_close(handle, handle_closed);
}
