/* The part of the method table that is about containers. Parameters and results have AgentBox's names. */
#include "broker/actors.h"
#include "broker/agentbox/blueprint.h"
#include "broker/agentbox/key.h"
#include "broker/methods/rows.h"
#include "broker/sandboxes.h"
#include "broker/tenants/rights.h"
#include "common/process.h"
#include "common/query.h"

enum {
    STEP_SIZE_MAX = 4096,
};

static bool handle_get_container(struct call *call)
{
    struct container container;
    if (!container_find(call, &container))
        return false;
    container_render(&container, call->result);
    return true;
}

static bool handle_delete(struct call *call)
{
    struct container container;
    /* While this call waited, the one that was making the container may have forgotten it. */
    if (!container_find(call, &container))
        return call->progress && call_ok(call);
    call->progress = 1;
    call->args.name = container.member->name;
    if (!handle_kill(call))
        return false;
    if (!call->waitlist)
        container_forget(call, container.member);
    return true;
}

struct report {
    const char *status;
    struct slice step;
    struct json progress;
};

static bool read_report(struct call *call, struct report *report)
{
    static const struct field fields[] = {
        { FIELD("status", FIELD_TEXT, struct report, status), true },
        { FIELD("current_step", FIELD_STRING, struct report, step) },
        { FIELD("progress", FIELD_ANY, struct report, progress) },
        { 0 },
    };
    return fields_read(fields, call->envelope->params, report, &call->arena, call->error) &&
           (report->progress.kind == KIND_NUMBER ||
            fail(call->error, STATUS_INVALID_PARAMS, "progress must be a number")) &&
           (report->step.data || fail(call->error, STATUS_INVALID_PARAMS, "Missing current_step"));
}

static bool handle_report(struct call *call)
{
    BUFFER_AUTO struct buffer kept = { 0 };
    struct report report = { 0 };
    struct container container;
    if (!read_report(call, &report))
        return fail_as_malformed(call);
    emit_open(&kept, NULL, '{');
    emit_text(&kept, "status", report.status);
    emit_raw(&kept, "progress", report.progress.text);
    emit_string(&kept, "current_step", report.step);
    emit_close(&kept, '}');
    if (kept.size > STEP_SIZE_MAX)
        return fail(call->error, STATUS_INVALID_PARAMS, "a status and its step may have %d bytes", STEP_SIZE_MAX);
    return container_find(call, &container) &&
           container_touch(call, &container, (struct json){ buffer_slice(&kept), KIND_OBJECT }) && call_ok(call);
}

static bool handle_touch(struct call *call)
{
    struct container container;
    return container_find(call, &container) && container_touch(call, &container, (struct json){ 0 }) && call_ok(call);
}

static bool check_takes_queries(struct call *call, const struct container *container)
{
    const char *status = container->member->flags & FLAG_ASLEEP ? "asleep" : container_status(container);
    return strcmp(status, "Running") == 0 || strcmp(status, "Idle") == 0 ||
           fail(call->error, STATUS_WRONG_STATE, "Container %s is not running: it is %s", container_id(container).data,
                status);
}

/* Checks the query, and starts an exec that is joined to the sidecar. The caller sends the request as its input. */
static bool handle_query(struct call *call)
{
    struct query query;
    struct container container;
    if (!query_read(call->envelope->params, &query, &call->arena, call->error))
        return call->error->status == STATUS_INVALID_PARAMS && fail_as_malformed(call);
    if (!container_find(call, &container) || !check_takes_queries(call, &container) ||
        !container_touch(call, &container, (struct json){ 0 }))
        return false;
    BUFFER_AUTO struct buffer params = sandbox_identify(call->room, container.member);
    buffer_append_text(&params, ",\"method\":\"sandbox.execStart\","
                                "\"request\":{\"command\":[\"shoal-agent\",\"sidecar\",\"--relay\"]}}");
    return actor_forward(call, PROVIDER_ACTOR, "provider.operate", buffer_slice(&params), JOB_PATIENCE_MS);
}

/* An image is pulled when it is first needed, so one that is named counts as ready. */
static bool handle_setup(struct call *call)
{
    const struct adapter *adapter = adapter_find(&call->broker->settings.adapters, "claude", call->error);
    const char *image = variable("AGENT_IMAGE"), *provider = blueprint_provider_name();
    bool has_provider = provider_find(provider) && actor_check_attached(call->broker, PROVIDER_ACTOR, call->error);
    bool has_program = image || (adapter && process_find(adapter->command.items[0], &call->arena));
    emit_boolean(call->result, "docker_connected", has_provider);
    emit_boolean(call->result, "agent_image_ready", has_program);
    emit_text(call->result, "agent_image_name", image ?: "");
    emit_boolean(call->result, "api_key_configured", true);
    emit_boolean(call->result, "all_ready", has_provider && has_program);
    emit_text(call->result, "project_root",
              tenant_is_operator(&call->peer->tenant) ? call->broker->settings.data_dir : "");
    emit_text(call->result, "provider", provider);
    emit_boolean(call->result, "model_key_configured",
                 rights_include(call, GRANT_MODEL) &&
                     (variable("ANTHROPIC_API_KEY") || variable("ANTHROPIC_AUTH_TOKEN")));
    return true;
}

#define ID NEED(STRING("id", key))

/* clang-format off */
const struct method container_methods[] = {
    ROW("container.create", handle_container_create, KEY, METHOD_STANDS_ALONE | CHANGES),
    ROW("container.list", handle_container_list, KEY, METHOD_STANDS_ALONE),
    ROW("container.stats", handle_container_stats, KEY, METHOD_STANDS_ALONE),
    ROW("container.get", handle_get_container, KEY, METHOD_STANDS_ALONE, ID),
    ROW("container.delete", handle_delete, KEY, METHOD_STANDS_ALONE | DELETES, ID),
    ROW("container.report", handle_report, KEY, METHOD_STANDS_ALONE | CHANGES, ID),
    ROW("container.touch", handle_touch, KEY, METHOD_STANDS_ALONE | CHANGES, ID),
    ROW("container.query", handle_query, KEY, METHOD_STANDS_ALONE | CHANGES, ID),
    ROW("container.setup", handle_setup, KEY, METHOD_GLOBAL),
    ROW("container.setKey", handle_container_set_key, KEY, METHOD_STANDS_ALONE | CHANGES, MAY(ANY("api_key", payload))),
    { 0 },
};
/* clang-format on */
