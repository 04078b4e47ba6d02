/* One run: its agents, each on a WebSocket, and the epoll loop that writes once to each of them a turn. */
#pragma once

#include "agent-client/lib/wire.h"
#include "bench/histogram.h"
#include "bench/payload.h"
#include "bench/plan.h"

struct agent {
    struct run *run;
    const char *name, *session;
    bool is_orchestrator;
    bool is_absent; /* Has a mailbox, but does not connect. */
    struct flow *sends, *receives;
    uint64_t received;

    struct wire wire;
    struct agent *next_unflushed;
    bool is_unflushed, awaits_room;

    /* The driver's own. */
    struct slice send_head, delivery_head; /* What is the same in every message, made once. */
    struct buffer batch;                   /* Gathers until the turn ends. */
    struct buffer unparsed;
};

struct run {
    const struct plan *plan;
    const struct driver *driver;
    struct endpoint endpoint;
    struct payloads payloads;
    const char *session_token;

    struct agent *agents; /* The first is always an orchestrator. */
    size_t agent_count;
    struct buffer flows; /* Of struct flow *. */

    int epoll;
    struct agent *unflushed;
    uint64_t now_ns; /* As of the latest read. */
    /* Answers and messages that are yet to come; run_await returns when there are none. */
    uint64_t owed;

    uint64_t sends_until_ns, counts_from_ns; /* Only what completes between the two is measured. */
    struct histogram latency;
    uint64_t mail_left; /* What the server says it holds, summed over an audit. */

    struct buffer scratch;
    struct arena arena;
    struct error error;
};

bool run_init(struct run *run, const struct plan *plan, const struct driver *driver, size_t agents_max);
void run_fini(struct run *run);
/* With a NULL name, the session's orchestrator. */
struct agent *run_add_agent(struct run *run, const char *session, const char *name);
/* Connects and greets either the orchestrators or all the others. */
bool run_connect(struct run *run, bool orchestrators);
/* Turns the loop until nothing is owed. Fails if the server goes silent first. */
bool run_await(struct run *run);

/* Has the agent's batch and queued frames written when the turn ends. */
static inline void agent_flush_later(struct agent *agent)
{
    if (agent->is_unflushed)
        return;
    agent->is_unflushed = true;
    agent->next_unflushed = agent->run->unflushed;
    agent->run->unflushed = agent;
}
