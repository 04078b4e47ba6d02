#include "bench/run.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>

#include "bench/driver.h"
#include "common/file.h"

enum {
    STALL_MS = 15000,
    EVENTS_AT_ONCE = 256,
    /* Below any usual listen backlog, since a dropped SYN costs a second. */
    CONNECTS_AT_ONCE = 100,
};

bool run_init(struct run *run, const struct plan *plan, const struct driver *driver, size_t agents_max)
{
    *run = (struct run){ .plan = plan, .driver = driver, .sends_until_ns = UINT64_MAX };
    run->agents = arena_zeroed(&run->arena, agents_max * sizeof *run->agents);
    run->payloads = payloads_make(plan->payload_bytes.value, &run->arena);
    run->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (run->epoll < 0)
        return fail_errno(&run->error, "cannot make an epoll instance");
    return endpoint_parse(plan->url, &run->endpoint, &run->error);
}

void run_fini(struct run *run)
{
    for (struct agent *agent = run->agents; agent < run->agents + run->agent_count; agent++) {
        wire_close(&agent->wire);
        buffer_fini(&agent->batch);
        buffer_fini(&agent->unparsed);
    }
    descriptor_close(&run->epoll);
    buffer_fini(&run->flows);
    buffer_fini(&run->scratch);
    arena_fini(&run->arena);
}

struct agent *run_add_agent(struct run *run, const char *session, const char *name)
{
    struct agent *agent = &run->agents[run->agent_count++];
    *agent = (struct agent){
        .run = run, .name = name ?: "orchestrator", .session = session, .is_orchestrator = !name, .wire = NO_WIRE
    };
    return agent;
}

static bool watch(struct agent *agent, int operation)
{
    struct epoll_event event = { .events = EPOLLIN | (agent->awaits_room ? EPOLLOUT : 0), .data.ptr = agent };
    return epoll_ctl(agent->run->epoll, operation, agent->wire.socket, &event) == 0 ||
           fail_errno(&agent->run->error, "cannot watch its socket");
}

static bool flush(struct agent *agent)
{
    if (agent->batch.size)
        agent->run->driver->seal_batch(agent);
    agent->batch.size = 0;
    agent->is_unflushed = false;
    if (!wire_write(&agent->wire, &agent->run->error))
        return false;
    if (agent->awaits_room == (agent->wire.output.size > 0))
        return true;
    agent->awaits_room = !agent->awaits_room;
    return watch(agent, EPOLL_CTL_MOD);
}

static bool flush_all(struct run *run)
{
    for (struct agent *agent; (agent = run->unflushed);) {
        run->unflushed = agent->next_unflushed;
        if (!flush(agent))
            return fail_within(&run->error, "%s", agent->name);
    }
    return true;
}

static bool take_input(struct agent *agent)
{
    struct run *run = agent->run;
    struct slice message;
    if (!wire_read(&agent->wire, &run->error))
        return false;
    run->now_ns = steady_ns();
    for (enum wire_event event; (event = wire_next(&agent->wire, &message, &run->error));) {
        if (event == WIRE_UPGRADED)
            run->driver->greet(agent);
        else if (event == WIRE_CLOSED || !run->driver->take(agent, message))
            return false;
    }
    return true;
}

static bool turn(struct run *run)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(run->epoll, events, EVENTS_AT_ONCE, STALL_MS);
    if (count < 0 && errno != EINTR)
        return fail_errno(&run->error, "cannot wait for the sockets");
    if (count == 0)
        return fail(&run->error, STATUS_TIMED_OUT, "stalled: %" PRIu64 " messages or answers have not come in %d ms",
                    run->owed, STALL_MS);
    for (int index = 0; index < count; index++) {
        struct agent *agent = events[index].data.ptr;
        if (events[index].events & ~(uint32_t)EPOLLOUT && !take_input(agent))
            return fail_within(&run->error, "%s", agent->name);
        if (agent->wire.output.size)
            agent_flush_later(agent);
    }
    return true;
}

bool run_await(struct run *run)
{
    while (flush_all(run)) {
        if (!run->owed)
            return true;
        if (!turn(run))
            break;
    }
    return false;
}

bool run_connect(struct run *run, bool orchestrators)
{
    size_t opened = 0;
    for (struct agent *agent = run->agents; agent < run->agents + run->agent_count; agent++) {
        if (agent->is_absent || agent->is_orchestrator != orchestrators)
            continue;
        if (!wire_open(&agent->wire, &run->endpoint, &run->error) || !watch(agent, EPOLL_CTL_ADD))
            return fail_within(&run->error, "cannot connect %s", agent->name);
        agent_flush_later(agent);
        run->owed++;
        if (++opened % CONNECTS_AT_ONCE == 0 && !run_await(run))
            return false;
    }
    return run_await(run);
}
