#include "broker/harness_team.h"

#include "agent-client/mcp/tool_call.h"
#include "common/clock.h"
#include "common/emit.h"
#include "session/harness/conversation_jobs.h"
#include "session/harness/job.h"

enum {
    /* Nothing renews a lease while the model thinks. */
    LEASE_MS = 60 * 60 * 1000,
    /* A steer waits for the tool's result. */
    WAIT_MAX_MS = 50000,
};

static void describe(struct buffer *out)
{
    tools_describe(true, out);
}

static void take_step(struct actor_job *job, struct tool_call *call)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json result = { 0 };
    buffer_append(&params, slice_head(buffer_slice(&call->params), call->params.size - 1));
    if (tool_call_waits(call))
        emit_number(&params, "wait", (uint64_t)clock_left_ms(call->until_ms));
    emit_close(&params, '}');
    bool is_answered = actor_await(job, job_caller(job).text, call->step->method, buffer_slice(&params), &result);
    tool_call_advance(call, result, is_answered ? NULL : &job->error);
}

static bool use(struct actor_job *job, const char *name, struct json arguments, struct buffer *text)
{
    const char *agent = scan_text(scan_get(job_caller(job), "agent"), &job->arena);
    struct tool_call call = { { agent, .is_driven = true, .lease_ms = LEASE_MS, .wait_max_ms = WAIT_MAX_MS } };
    struct json quoted = { slice_of(arena_format(&job->arena, "\"%s\"", name)), KIND_STRING };
    for (tool_call_start(&call, tool_find(quoted, true), arguments); call.step;)
        take_step(job, &call);
    bool is_used = !call.is_error;
    if (is_used)
        buffer_append(text, buffer_slice(&call.text));
    else
        error_set(&job->error, job->error.status ?: STATUS_INVALID_PARAMS, "%s", buffer_text(&call.text));
    tool_call_fini(&call);
    return is_used;
}

static const struct team_tools team_tools = { describe, use };

static bool run_send(struct actor_job *job)
{
    return conversation_job_send(job, &team_tools);
}

static bool run_resume(struct actor_job *job)
{
    return conversation_job_resume(job, &team_tools);
}

const struct actor_method harness_team_jobs[] = {
    { "harness.send", run_send },
    { "harness.resume", run_resume },
    { 0 },
};
