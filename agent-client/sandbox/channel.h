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
    STOP_IDLE,
    STOP_RESTORED,
};

struct report {
    enum {
        REPORT_STARTED,
        REPORT_ENDED
    } kind;
    enum stop_cause cause;
    int wait_status; /* NO_STATUS if the sandbox had no command. */
    int ran_out_of_memory;
};

enum {
    NO_STATUS = -1,
};

static inline enum stop_cause stop_cause_of(char control)
{
    switch (control) {
    case CONTROL_KILL:
        return STOP_KILLED;
    case CONTROL_CANCEL:
        return STOP_CANCELLED;
    case CONTROL_IDLE:
        return STOP_IDLE;
    case CONTROL_RESTORE:
        return STOP_RESTORED;
    default:
        return STOP_NONE;
    }
}

/* A wall-clock deadline, 0 for none, on the steady clock. */
static inline uint64_t steady_deadline(uint64_t wall_ms)
{
    uint64_t now_ms = clock_wall_ms();
    return wall_ms ? clock_steady_ms() + greater(wall_ms, now_ms) - now_ms : CLOCK_NEVER;
}

/* The JSON in a descriptor, read from its start whoever else holds it; absent if it is none. */
struct json channel_read_json(int descriptor, struct arena *arena);

/* The two hidden commands of shoal-agent. Each takes the words after its name and returns the exit code. */
int monitor_main(struct words arguments);
int supervisor_main(struct words arguments);
