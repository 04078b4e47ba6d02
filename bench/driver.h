/* How to speak to one kind of server. Only `connect` blocks; the others queue output or take input. */
#pragma once

#include "bench/flow.h"

struct driver {
    const char *name;
    bool confirms;     /* The server answers each send. */
    bool acknowledges; /* The server keeps a message until its recipient acknowledges it. */

    /* Connects every agent that is not absent, and sets up whatever the flows need. */
    bool (*connect)(struct run *run);
    /* Queues a new socket's first words. Their answer is owed already. */
    void (*greet)(struct agent *agent);
    /* Queues the flow's message number `sent`. */
    void (*send)(struct flow *flow);
    /* Handles one WebSocket message. */
    bool (*take)(struct agent *agent, struct slice message);
    /* Frames the agent's batch, which is not empty. */
    void (*seal_batch)(struct agent *agent);
    /* Where it acknowledges: asks what the server still holds, and adds the answer to the run's `mail_left`. */
    void (*audit)(struct agent *agent);
};

extern const struct driver protocol1_driver, protocol2_driver, nats_driver, jetstream_driver;

/* For the first two: queues a request whose answer is then owed. */
void relay_call(struct agent *agent, const char *method, struct slice params);
