/* What a run of the stream routes does before the model is asked: it has a capsule copy the request. */
#include "session/harness/planner/planner.h"
#include "session/harness/stream/frames.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/capsule.h"

#define SCRIPT                                                                                                         \
    "const { runId, workspaceId } = ctx.input;"                                                                        \
    "await ctx.runtime.log('info', `The capsule has started for ${runId}`);"                                           \
    "await ctx.workspace.write('dynamic-worker/request.json', ctx.input);"                                             \
    "const copy = await ctx.workspace.read('dynamic-worker/request.json');"                                            \
    "await ctx.runtime.artifact('dynamic-worker-request.json', copy, { mediaType: 'application/json' });"              \
    "const ready = { type: 'ready', runId, workspaceId };"                                                             \
    "console.log(JSON.stringify(ready));"                                                                              \
    "return ready;"

enum {
    TIMEOUT_MS = 60000,
};

static void open_event(const struct planner *planner, const char *type, struct buffer *event)
{
    run_event_open(event, type, run_id(planner->run));
    buffer_format(event, ",\"id\":\"tool_dynamic_worker_%s\",\"tool\":\"" CAPSULE_TOOL "\"", run_id(planner->run));
}

static bool announce_call(struct planner *planner, const struct capsule_plan *plan)
{
    BUFFER_AUTO struct buffer event = { 0 };
    open_event(planner, "tool_call", &event);
    emit_open(&event, "input", '{');
    emit_text(&event, "runId", run_id(planner->run));
    emit_text(&event, "workspace", RUNS_WORKSPACE);
    emit_number(&event, "timeoutMs", plan->timeout_ms);
    buffer_append_text(&event, ",\"limits\":{},\"bindings\":[\"SANDBANK_WORKSPACE\",\"SANDBANK_RUNTIME\","
                               "\"SANDBANK_TOOLS\"]}");
    return planner_publish(planner, &event, NULL);
}

static bool announce_result(struct planner *planner, bool has_returned, const struct capsule_outcome *outcome)
{
    BUFFER_AUTO struct buffer event = { 0 };
    open_event(planner, "tool_result", &event);
    emit_boolean(&event, "isError", !has_returned);
    emit_string(&event, "text", buffer_slice(&outcome->result));
    return planner_publish(planner, &event, NULL);
}

static bool run_capsule(struct planner *planner)
{
    struct arena *arena = &planner->job.arena;
    const char *id = run_id(planner->run);
    BUFFER_AUTO struct buffer input = { 0 };
    CAPSULE_OUTCOME_AUTO struct capsule_outcome outcome = { 0 };
    struct error error;
    buffer_format(&input, "{\"runId\":\"%s\",\"workspaceId\":\"" RUNS_WORKSPACE "\"", id);
    emit_text(&input, "agentId", planner->conversation->agent);
    emit_raw(&input, "input", scan_get(planner->opening, "request").text);
    emit_close(&input, '}');
    struct capsule_plan plan = { SLICE(SCRIPT), buffer_slice(&input), arena_format(arena, "/runs/%s", id),
                                 arena_format(arena, "/runs/%s/artifacts", id), .timeout_ms = TIMEOUT_MS };
    if (!announce_call(planner, &plan))
        return false;
    bool has_returned = capsule_run(planner->run, &plan, &outcome, &error);
    if (!announce_result(planner, has_returned, &outcome) || has_returned)
        return has_returned;
    planner->job.error = error;
    planner->reason = "capsule_failed";
    return false;
}

bool planner_play_prelude(struct planner *planner)
{
    if (!scan_get(planner->opening, "request").kind || planner_last_entry(planner))
        return true;
    run_tell(planner->run, "state", "workspace.persisted",
             arena_format(&planner->job.arena, "Stored /runs/%s/request.json", run_id(planner->run)));
    if (capsule_is_possible(planner->run) && !run_capsule(planner))
        return false;
    run_tell(planner->run, "state", MODEL_STARTED, NULL);
    return true;
}
