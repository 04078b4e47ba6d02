/* Time, in milliseconds. */
#pragma once

#include <stdint.h>

#define CLOCK_NEVER UINT64_MAX

enum {
    CLOCK_STAMP_SIZE = sizeof "2026-01-01T00:00:00.000Z" - 1,
};

/* Since 1970: for what is stored. */
uint64_t clock_wall_ms(void);
/* Never steps: for waits. */
uint64_t clock_steady_ms(void);
/* What is left until a steady deadline, as poll(2) takes it: -1 for CLOCK_NEVER. */
int clock_left_ms(uint64_t deadline_ms);
void clock_sleep_ms(uint64_t duration_ms);
/* ISO 8601 in UTC; valid until this thread's next call. */
const char *clock_stamp(uint64_t wall_ms);

static inline uint64_t lesser(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}

static inline uint64_t greater(uint64_t left, uint64_t right)
{
    return left > right ? left : right;
}
