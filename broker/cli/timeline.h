/* What `shoal run` shows of a team: its events as they happen, each agent's output as it ends, and the outcomes. */
#pragma once

#include "agent-client/commands/logs.h"

struct timeline {
    struct invocation *invocation;
    struct log_reader reader;
};

/* Until every agent has a result. */
bool timeline_follow(struct timeline *timeline);
/* Once the session is closed: the rest of the events, then the table. Sets the exit code. */
bool timeline_conclude(struct timeline *timeline);
void timeline_fini(struct timeline *timeline);
