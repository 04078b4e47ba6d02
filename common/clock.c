#include "common/clock.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

static uint64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

uint64_t clock_steady_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

int clock_left_ms(uint64_t deadline_ms)
{
    if (deadline_ms == CLOCK_NEVER)
        return -1;
    uint64_t now_ms = clock_steady_ms();
    return deadline_ms > now_ms ? (int)lesser(deadline_ms - now_ms, INT_MAX) : 0;
}

void clock_sleep_ms(uint64_t duration_ms)
{
    poll(NULL, 0, (int)lesser(duration_ms, INT_MAX));
}

const char *clock_stamp(uint64_t wall_ms)
{
    /* Every message carries a stamp, and most share their second with the one before. */
    static _Thread_local char stamp[40];
    static _Thread_local time_t stamped_second = -1;
    time_t second = (time_t)(wall_ms / 1000);
    struct tm parts;
    if (second != stamped_second && gmtime_r(&second, &parts))
        strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S.000Z", &parts);
    stamped_second = second;
    stamp[20] = (char)('0' + wall_ms / 100 % 10);
    stamp[21] = (char)('0' + wall_ms / 10 % 10);
    stamp[22] = (char)('0' + wall_ms % 10);
    return stamp;
}
