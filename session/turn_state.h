/* What is stored of an agent that an adapter drives. The orchestrator's holds the totals and limits of the session. */
#pragma once

#include <stdint.h>

#include "common/slice.h"

enum turn_flag {
    TURN_DRIVEN = 1 << 0,
    TURN_STEERS = 1 << 1,     /* Its program takes input during a turn. */
    TURN_KNOWS_COST = 1 << 2, /* From its program, or from prices. */
    TURN_IDLE = 1 << 3,       /* Neither this nor the next is set until its program is ready. */
    TURN_WORKING = 1 << 4,
    /* The session's. */
    TURN_ENDS_WHEN_IDLE = 1 << 5,
    TURN_IDLE_REPORTED = 1 << 6,
};

/* Stored in this order, so only ever add at the end. Money is in millionths of a dollar, and a limit of 0 is none. */
struct tally {
    uint64_t flags;
    uint64_t turns, input_tokens, cached_tokens, output_tokens, cost;
    uint64_t turns_max, cost_max, replies_max;
    uint64_t input_price, cached_price, output_price; /* Of a million tokens. */
    uint64_t depth;         /* How many replies of one agent to another lead up to its last turn. */
    uint64_t report_serial; /* Of the last report that was counted. */
};

struct turn_state {
    struct tally tally;
    struct slice last_words;
    struct slice collected; /* A JSON list: for each file that the spawn asked for, a transfer's id or "". */
};
