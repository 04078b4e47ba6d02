/* Each scenario lays out agents and flows; they are then connected, driven and audited in the same way. */
#include "bench/scenario.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/process.h"

enum {
    NS_PER_MS = 1000000,
    /* A fifth of the duration comes first, unmeasured, while buffers and heaps grow. */
    WARM_UP_DIVISOR = 5,
    AUDIT_PATIENCE_MS = 15000,
    AUDIT_PAUSE_MS = 5,
    LAUNCHES_DEFAULT = 20,
    /* A sandbox would otherwise wait minutes for a broker that has gone. */
    SANDBOX_LIFE_MS = 10000,
};

static struct agent *add_orchestrator(struct run *run)
{
    return run_add_agent(run, run->plan->session, NULL);
}

static struct agent *add_agent(struct run *run)
{
    return run_add_agent(run, run->plan->session,
                         arena_format(&run->arena, "%s%zu", run->plan->prefix, run->agent_count));
}

static struct flow *add_pair(struct run *run, bool has_sender, bool has_recipient)
{
    struct agent *sender = add_agent(run), *recipient = add_agent(run);
    sender->is_absent = !has_sender;
    recipient->is_absent = !has_recipient;
    return flow_new(sender, recipient);
}

static bool report_memory(struct run *run, const char *key, struct buffer *report)
{
    if (!run->plan->watched_process.given)
        return true;
    BUFFER_AUTO struct buffer statistics = { 0 };
    const char *path = arena_format(&run->arena, "/proc/%" PRIu64 "/statm", run->plan->watched_process.value);
    if (!file_read(AT_FDCWD, path, 1024, &statistics, &run->error))
        return false;
    const char *resident_pages = strchrnul(buffer_text(&statistics), ' ');
    emit_number(report, key, strtoull(resident_pages, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE));
    return true;
}

static bool connect_all(struct run *run, struct buffer *report)
{
    for (uint64_t index = 0; index < run->plan->idle.value; index++)
        add_agent(run);
    uint64_t started_ns = steady_ns();
    if (!report_memory(run, "residentBytesBefore", report) || !run->driver->connect(run))
        return false;
    emit_number(report, "connectNs", steady_ns() - started_ns);
    return report_memory(run, "residentBytesConnected", report);
}

static bool drive(struct run *run, struct buffer *report)
{
    uint64_t duration_ns = run->plan->duration_ms.value * NS_PER_MS;
    run->counts_from_ns = run->now_ns = steady_ns();
    if (!run->plan->count.given) {
        run->counts_from_ns += duration_ns / WARM_UP_DIVISOR;
        run->sends_until_ns = run->counts_from_ns + duration_ns;
    }
    for (size_t index = 0; index < BUFFER_COUNT(&run->flows, struct flow *); index++) {
        struct flow *flow = BUFFER_ITEMS(&run->flows, struct flow *)[index];
        if (!flow->ping)
            flow_start(flow);
    }
    if (!run_await(run))
        return false;
    emit_number(report, "messages", run->latency.count);
    emit_number(report, "elapsedNs", run->plan->count.given ? run->now_ns - run->counts_from_ns : duration_ns);
    return run->latency.count || fail(&run->error, STATUS_TIMED_OUT, "no message was completed in the time given");
}

/* Nothing answers an acknowledgement, so this is what shows that the server did that part of the work. */
static bool audit(struct run *run, uint64_t stored)
{
    uint64_t expected = run->plan->backlog.value + stored, deadline_ms = clock_steady_ms() + AUDIT_PATIENCE_MS;
    for (; run->driver->audit; clock_sleep_ms(AUDIT_PAUSE_MS)) {
        run->mail_left = 0;
        for (size_t index = 0; index < run->agent_count; index++)
            run->driver->audit(&run->agents[index]);
        if (!run_await(run))
            return false;
        if (run->mail_left == expected)
            break;
        if (!clock_left_ms(deadline_ms))
            return fail(&run->error, STATUS_FAILED, "the server holds %" PRIu64 " messages, not %" PRIu64,
                        run->mail_left, expected);
    }
    return true;
}

static bool measure(struct run *run, struct buffer *report)
{
    return connect_all(run, report) && drive(run, report) && audit(run, 0);
}

bool scenario_pairs(struct run *run, struct buffer *report)
{
    add_orchestrator(run);
    for (uint64_t index = 0; index < run->plan->pairs.value; index++)
        add_pair(run, true, true);
    return measure(run, report);
}

bool scenario_ping_pong(struct run *run, struct buffer *report)
{
    add_orchestrator(run);
    struct agent *asker = add_agent(run), *answerer = add_agent(run);
    struct flow *ping = flow_new(asker, answerer);
    ping->pong = flow_new(answerer, asker);
    ping->pong->ping = ping;
    return measure(run, report);
}

/* The orchestrator sends, since it would otherwise be one more recipient. */
bool scenario_broadcast(struct run *run, struct buffer *report)
{
    if (run->plan->idle.value)
        return fail(&run->error, STATUS_INVALID_PARAMS, "a broadcast leaves no agent idle");
    struct flow *flow = flow_new(add_orchestrator(run), NULL);
    for (uint64_t index = 0; index < run->plan->recipients.value; index++)
        flow_add_listener(flow, add_agent(run));
    return measure(run, report);
}

/* Each orchestrator writes to itself, so that a busy session costs one descriptor. */
bool scenario_sessions(struct run *run, struct buffer *report)
{
    for (uint64_t index = 0; index < run->plan->sessions.value; index++) {
        const char *session = arena_format(&run->arena, "%s-%" PRIu64, run->plan->session, index);
        struct agent *orchestrator = run_add_agent(run, session, NULL);
        flow_new(orchestrator, orchestrator);
    }
    return measure(run, report);
}

bool scenario_fill(struct run *run, struct buffer *report)
{
    add_orchestrator(run);
    for (uint64_t index = 0; index < run->plan->pairs.value; index++)
        add_pair(run, true, false);
    return connect_all(run, report) && drive(run, report) &&
           audit(run, run->plan->pairs.value * run->plan->count.value);
}

/* The backlog is pushed as soon as its owner has authenticated, so connecting is part of the time. */
bool scenario_drain(struct run *run, struct buffer *report)
{
    add_orchestrator(run);
    if (!run_connect(run, true))
        return false;
    for (uint64_t index = 0; index < run->plan->pairs.value; index++)
        flow_expect(add_pair(run, false, true), run->plan->count.value);
    uint64_t started_ns = steady_ns();
    if (!run_connect(run, false))
        return false;
    emit_number(report, "messages", run->plan->pairs.value * run->plan->count.value);
    emit_number(report, "elapsedNs", run->now_ns - started_ns);
    return audit(run, 0);
}

static void request_spawn(struct agent *orchestrator, const char *name)
{
    struct run *run = orchestrator->run;
    BUFFER_AUTO struct buffer payload = { 0 }, params = { 0 };
    struct words command = { 0 };
    payload_append(&run->payloads, orchestrator->receives->number, orchestrator->received, &payload);
    WORDS_ADD(&command, &run->arena, "shoal-agent", "send", orchestrator->name, "started", buffer_text(&payload));
    emit_open(&params, NULL, '{');
    emit_text(&params, "name", name);
    emit_text(&params, "provider", "local");
    emit_number(&params, "timeoutMs", SANDBOX_LIFE_MS);
    words_emit(command, "command", &params);
    emit_close(&params, '}');
    relay_call(orchestrator, "session.spawn", buffer_slice(&params));
}

/* Like any message, the first counts when the call that caused it has its reply too. */
static bool time_spawn(struct agent *orchestrator, const char *name)
{
    struct run *run = orchestrator->run;
    uint64_t started_ns = steady_ns();
    request_spawn(orchestrator, name);
    flow_expect(orchestrator->receives, 1);
    if (!run_await(run))
        return false;
    histogram_add(&run->latency, run->now_ns - started_ns);
    /* One sandbox's end must not slow the next one's start. */
    relay_call(orchestrator, "session.wait", slice_of(arena_format(&run->arena, "{\"names\":[\"%s\"]}", name)));
    return run_await(run);
}

bool scenario_spawn(struct run *run, struct buffer *report)
{
    struct agent *orchestrator = add_orchestrator(run);
    flow_new(orchestrator, orchestrator);
    if (!connect_all(run, report))
        return false;
    for (uint64_t index = 0; index < number_or(run->plan->count, LAUNCHES_DEFAULT); index++)
        if (!time_spawn(orchestrator, arena_format(&run->arena, "spawned%" PRIu64, index)))
            return false;
    return true;
}

bool scenario_command(struct run *run, struct buffer *report)
{
    const struct process_plan launch = { .arguments = run->plan->command.items,
                                         .descriptors = { -1, -1, STDERR_FILENO },
                                         .descriptor_count = 3 };
    if (!launch.arguments)
        return fail(&run->error, STATUS_INVALID_PARAMS, "give the command after --");
    for (uint64_t left = number_or(run->plan->count, LAUNCHES_DEFAULT); left; left--) {
        uint64_t started_ns = steady_ns();
        pid_t process = process_start(&launch, &run->error);
        if (process < 0)
            return false;
        int status = process_wait(process);
        histogram_add(&run->latency, steady_ns() - started_ns);
        if (status)
            return fail(&run->error, STATUS_FAILED, "%s %s", launch.arguments[0],
                        process_describe_end(status, &run->arena));
    }
    return true;
}
