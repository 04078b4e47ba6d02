/* What the supervisor, inside a sandbox, tells the monitor outside it. The monitor answers with enum control. */
#pragma once

#include "common/clock.h"
#include "common/options.h"
#include "common/sandbox_files.h"

enum {
    DESCRIPTOR_CHANNEL = 3,
    /* Between asking a command to end and killing it. */
    GRACE_MS = 2000,
};

enum stop_cause {
    STOP_NONE,
    STOP_KILLED,
    STOP_CANCELLED,
    STOP_TIMED_OUT,
};

struct report {
    enum {
        REPORT_STARTED,
        REPORT_ENDED
    } kind;
    enum stop_cause cause;
    int wait_status;
};

static inline enum stop_cause stop_cause_of(char control)
{
    return control == CONTROL_KILL ? STOP_KILLED : control == CONTROL_CANCEL ? STOP_CANCELLED : STOP_NONE;
}

/* A wall-clock deadline, 0 for none, on the steady clock. */
static inline uint64_t steady_deadline(uint64_t wall_ms)
{
    uint64_t now_ms = clock_wall_ms();
    return wall_ms ? clock_steady_ms() + greater(wall_ms, now_ms) - now_ms : CLOCK_NEVER;
}

/* The two hidden commands of shoal-agent. Each takes the words after its name and returns the exit code. */
int monitor_main(struct words arguments);
int supervisor_main(void);
