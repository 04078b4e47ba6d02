/*
 * Numbered messages from one sender, and the rule for counting them, which is the same for every server: a message is
 * complete when its sender has the reply and every recipient has it, in order and byte for byte. Only then is its
 * place in flight given to the next. Its latency runs from being queued to being complete.
 */
#pragma once

#include "bench/run.h"

struct flight {
    uint64_t queued_ns;
    size_t arrivals;
};

struct flow {
    uint32_t number;
    struct agent *sender;
    const char *to;    /* NULL in a broadcast. */
    size_t recipients; /* Connected ones; with none, the reply alone completes a message. */
    uint64_t sent, confirmed, delivered, completed;
    /* In ping-pong each ping is answered on a second flow, and is complete only when its pong is too. */
    struct flow *pong, *ping;
    struct flight *flights; /* A ring. */
    size_t flight_mask;
};

/* Belongs to the run. With no `recipient`, it is a broadcast to those who listen. */
struct flow *flow_new(struct agent *sender, struct agent *recipient);
void flow_add_listener(struct flow *flow, struct agent *recipient);
/* Sends as many as may be in flight, and goes on as they complete, until the run's time or count is reached. */
void flow_start(struct flow *flow);
/* Expects messages that something else sends, or has sent. */
void flow_expect(struct flow *flow, uint64_t count);

/* For drivers: the reply to the oldest send has come; a message has come. */
bool flow_confirm(struct agent *sender);
bool flow_deliver(struct agent *recipient, struct slice payload);
