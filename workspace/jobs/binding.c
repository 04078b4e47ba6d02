/* bind, and the queries in SQL that go to the service a workspace is bound to. */
#include <inttypes.h>

#include "workspace/exchange/fs9.h"
#include "workspace/jobs/jobs.h"

#define BINDING_KEY "service"

static bool plan_binding(struct workspace *workspace, struct update *update, void *context)
{
    const char *service = workspace->inputs.service;
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    emit_text(&record, "name", service);
    update->type = "bind";
    emit_text(&update->entry, "service", service);
    emit_text(workspace->result, "service", service);
    return update_write(workspace, update, BINDING_KEY,
                        service ? workspace_keep(workspace, &record, '}') : (struct json){ 0 });
}

static bool run_bind(struct workspace *workspace)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json ignored;
    emit_open(&params, NULL, '{');
    emit_text(&params, "name", workspace->inputs.service);
    emit_close(&params, '}');
    return (!workspace->inputs.service ||
            actor_await(workspace->job, NO_SLICE, "service.get", buffer_slice(&params), &ignored)) &&
           workspace_update(workspace, plan_binding, NULL, 0);
}

/* A grant of paths cannot narrow SQL, so it takes the service itself. */
static bool check_may_query(struct workspace *workspace, const char *service)
{
    return !workspace->access.agent ||
           words_have(words_of(scan_get(workspace->caller, "services"), workspace->arena), service) ||
           fail(workspace->error, STATUS_FORBIDDEN, "SQL on workspace '%s' is for agents spawned with service '%s'",
                workspace->name, service);
}

/* As Sandbank gives them. */
static void emit_as_objects(struct json rows, struct json columns, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct words names = words_of(columns, &arena);
    emit_open(out, "rows", '[');
    SCAN_EACH (row, rows) {
        struct entries cells = scan_entries(row.value);
        emit_open(out, NULL, '{');
        for (size_t index = 0; index < names.count && scan_next_entry(&cells); index++) {
            emit_foreign_key(out, slice_of(names.items[index]));
            emit_raw(out, NULL, cells.value.text);
        }
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

bool query_sql(struct workspace *workspace)
{
    const struct inputs *inputs = &workspace->inputs;
    BUFFER_AUTO struct buffer more = { 0 };
    struct json binding, result;
    if (!workspace_get(workspace, BINDING_KEY, &binding))
        return false;
    if (!binding.kind)
        return fail(workspace->error, STATUS_UNSUPPORTED,
                    "workspace '%s' has no SQL until `shoal ws bind` gives it a service", workspace->name);
    const char *service = scan_text(scan_get(binding, "name"), workspace->arena);
    buffer_format(&more, ",\"limit\":%" PRIu64, number_or(inputs->limit, PAGE_ROWS_DEFAULT));
    if (inputs->timeout.given)
        emit_number(&more, "timeoutMs", inputs->timeout.value);
    if (!check_may_query(workspace, service) ||
        !service_ask(workspace->job, service, slice_of(inputs->sql), buffer_text(&more), &result))
        return false;
    emit_as_objects(scan_get(result, "rows"), scan_get(result, "columns"), workspace->result);
    SCAN_EACH (member, result)
        if (!scan_string_is(member.key, SLICE("rows")))
            emit_raw(workspace->result, scan_text(member.key, workspace->arena), member.value.text);
    return true;
}

WORKSPACE_JOB(bind, OPEN_EXISTING)

const struct actor_method workspace_binding_jobs[] = { { "workspace.bind", job_bind }, { 0 } };
