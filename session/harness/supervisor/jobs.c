#include "session/harness/supervisor/jobs.h"

#include <stdatomic.h>

#include "session/harness/job.h"
#include "session/harness/supervisor/run.h"

#define NO_MODEL "none"

enum {
    /* Each has a thread, and may start servers and sandboxes. */
    JOBS_AT_ONCE_MAX = 256,
    AGENT_NAME_SIZE_MAX = 256,
};

struct tool_request {
    const char *tool, *agent, *session_id, *workspace, *reason;
    struct json input;
    struct number is_public;
    struct toolbox *box;
};

static bool read_request(struct actor_job *job, struct tool_request *request)
{
    static const struct field fields[] = {
        { FIELD("tool", FIELD_TEXT, struct tool_request, tool) },
        { FIELD("agent", FIELD_TEXT, struct tool_request, agent) },
        { FIELD("sessionId", FIELD_TEXT, struct tool_request, session_id) },
        { FIELD("workspace", FIELD_TEXT, struct tool_request, workspace) },
        { FIELD("reason", FIELD_TEXT, struct tool_request, reason) },
        { FIELD("input", FIELD_OBJECT, struct tool_request, input) },
        { FIELD("public", FIELD_FLAG, struct tool_request, is_public) },
        { 0 },
    };
    if (!fields_read(fields, job_request(job), request, &job->arena, &job->error))
        return false;
    if (scan_get(job_caller(job), "agent").kind && (request->agent || request->session_id || request->workspace))
        return fail(&job->error, STATUS_FORBIDDEN, "only the API key may name an agent, a session or a workspace");
    if (!fields_read(fields, job_caller(job), request, &job->arena, &job->error))
        return false;
    request->agent = request->agent ?: "operator";
    return (*request->agent && strlen(request->agent) <= AGENT_NAME_SIZE_MAX) ||
           fail(&job->error, STATUS_INVALID_PARAMS, "agent must have 1 to %d bytes", AGENT_NAME_SIZE_MAX);
}

static bool open_toolbox(struct actor_job *job, struct tool_request *request)
{
    struct harness_settings settings;
    struct json member = { 0 };
    if (!read_request(job, request) || !job_read_settings(job, &settings) ||
        !(request->box = toolbox_new(settings.tools, request->agent, &job->error)) ||
        (request->session_id && !toolbox_join(request->box, job, request->session_id, &member)))
        return false;
    if (scan_get(job_caller(job), "agent").kind)
        toolbox_demand_list(request->box);
    if (!request->workspace && scan_get(member, "workspace").kind == KIND_STRING)
        request->workspace = scan_text(scan_get(member, "workspace"), &job->arena);
    return true;
}

static bool list(struct actor_job *job, const struct tool_request *request)
{
    emit_open(&job->result, "tools", '[');
    bool is_listed = toolbox_describe(request->box, job, &job->result);
    emit_close(&job->result, ']');
    return is_listed;
}

static bool use(struct actor_job *job, const struct tool_request *request)
{
    BUFFER_AUTO struct buffer output = { 0 };
    struct run *run =
        run_begin(job, &(struct run_plan){ request->box, NO_MODEL, request->session_id, .project = request->workspace,
                                           .input = job_request(job).text, .is_public = request->is_public.value });
    if (!run)
        return false;
    bool has_succeeded = run_use(run, request->tool, request->input.text, request->reason, &output, &job->error) &&
                         run_finish(run, buffer_slice(&output), NO_SLICE, &job->error);
    run_fail(run, &job->error);
    emit_text(&job->result, "runId", run_id(run));
    emit_raw(&job->result, "output", buffer_slice(&output));
    run_free(run);
    return has_succeeded;
}

static bool with_toolbox(struct actor_job *job, bool (*work)(struct actor_job *job, const struct tool_request *request))
{
    static atomic_uint going;
    struct tool_request request = { 0 };
    bool has_succeeded = (++going <= JOBS_AT_ONCE_MAX || fail(&job->error, STATUS_LIMIT_REACHED,
                                                              "%d calls about tools are going on", JOBS_AT_ONCE_MAX)) &&
                         open_toolbox(job, &request) && work(job, &request);
    toolbox_free(request.box);
    going--;
    return has_succeeded;
}

static bool run_list(struct actor_job *job)
{
    return with_toolbox(job, list);
}

static bool run_use_once(struct actor_job *job)
{
    return with_toolbox(job, use);
}

const struct actor_method tool_jobs[] = {
    { "tool.list", run_list },
    { "tool.use", run_use_once },
    { "audit.read", run_read_audit },
    { 0 },
};
