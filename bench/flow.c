#include "bench/flow.h"

#include <inttypes.h>

#include "bench/driver.h"
#include "common/clock.h"

struct flow *flow_new(struct agent *sender, struct agent *recipient)
{
    struct run *run = sender->run;
    struct flow *flow = sender->sends = arena_zeroed(&run->arena, sizeof *flow);
    *flow = (struct flow){ .number = (uint32_t)BUFFER_COUNT(&run->flows, struct flow *),
                           .sender = sender,
                           .to = recipient ? recipient->name : NULL };
    while (flow->flight_mask + 1 < run->plan->in_flight.value)
        flow->flight_mask = flow->flight_mask << 1 | 1;
    flow->flights = arena_zeroed(&run->arena, (flow->flight_mask + 1) * sizeof *flow->flights);
    BUFFER_PUSH(&run->flows, flow);
    if (recipient)
        flow_add_listener(flow, recipient);
    return flow;
}

void flow_add_listener(struct flow *flow, struct agent *recipient)
{
    recipient->receives = flow;
    flow->recipients += !recipient->is_absent;
}

static struct flight *flight_of(const struct flow *flow, uint64_t sequence)
{
    return &flow->flights[sequence & flow->flight_mask];
}

static void send_next(struct flow *flow)
{
    struct run *run = flow->sender->run;
    flight_of(flow, flow->sent)->queued_ns = run->now_ns;
    run->driver->send(flow);
    agent_flush_later(flow->sender);
    flow->sent++;
    flow->confirmed += !run->driver->confirms;
    run->owed += flow->recipients + run->driver->confirms;
}

void flow_start(struct flow *flow)
{
    const struct run *run = flow->sender->run;
    uint64_t limit = lesser(flow->completed + run->plan->in_flight.value, number_or(run->plan->count, UINT64_MAX));
    while (flow->sent < limit && run->now_ns < run->sends_until_ns)
        send_next(flow);
}

void flow_expect(struct flow *flow, uint64_t count)
{
    flow->sent += count;
    flow->sender->run->owed += count * flow->recipients;
}

static uint64_t progress_of(const struct flow *flow)
{
    return flow->recipients ? lesser(flow->confirmed, flow->delivered) : flow->confirmed;
}

static void advance(struct flow *flow)
{
    struct run *run = flow->sender->run;
    uint64_t progress = flow->pong ? lesser(progress_of(flow), progress_of(flow->pong)) : progress_of(flow);
    if (progress == flow->completed)
        return;
    bool is_measured = run->now_ns >= run->counts_from_ns && run->now_ns < run->sends_until_ns;
    for (; flow->completed < progress; flow->completed++)
        if (is_measured)
            histogram_add(&run->latency, run->now_ns - flight_of(flow, flow->completed)->queued_ns);
    flow_start(flow);
}

bool flow_confirm(struct agent *sender)
{
    struct flow *flow = sender->sends;
    if (!flow || flow->confirmed == flow->sent)
        return fail(&sender->run->error, STATUS_FAILED, "got a reply to a message that it did not send");
    flow->confirmed++;
    sender->run->owed--;
    advance(flow->ping ?: flow);
    return true;
}

bool flow_deliver(struct agent *recipient, struct slice payload)
{
    struct run *run = recipient->run;
    struct flow *flow = recipient->receives;
    if (!flow || recipient->received == flow->sent)
        return fail(&run->error, STATUS_FAILED, "got one message too many: %.*s", SLICE_ARGS(slice_head(payload, 40)));
    if (!payload_matches(&run->payloads, flow->number, recipient->received, payload))
        return fail(&run->error, STATUS_FAILED,
                    "message %#" PRIx64 " of flow %#x is lost, out of order or changed: got %zu bytes, %.*s",
                    recipient->received, flow->number, payload.size, SLICE_ARGS(slice_head(payload, 40)));
    struct flight *flight = flight_of(flow, recipient->received++);
    run->owed--;
    if (++flight->arrivals < flow->recipients)
        return true;
    flight->arrivals = 0;
    flow->delivered++;
    if (flow->pong)
        send_next(flow->pong);
    advance(flow->ping ?: flow);
    return true;
}
