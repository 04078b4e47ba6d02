/* AgentBox's routes, but for those of skills. */
#include "broker/agentbox/door.h"
#include "common/query.h"

#define CREATE_MEMBERS                                                                                                 \
    "task description skill_ids skill_repos skill_branch cpu_limit memory_limit idle_timeout max_lifetime env "        \
    "allow_hosts"

extern const char agentbox_openapi[];
__asm__(".pushsection .rodata\n.globl agentbox_openapi\n.hidden agentbox_openapi\nagentbox_openapi:\n"
        ".incbin \"docs/openapi.json\"\n.byte 0\n.popsection");

static void call_on_container(struct connection *connection, const char *method, exchange_step *next_step)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, "id", &params);
    exchange_call(connection, method, &params, next_step);
}

static void run_create(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, NULL, &params);
    if (api_copy_body(connection, CREATE_MEMBERS, &params))
        exchange_call(connection, "container.create", &params, api_respond_created);
}

static void run_list(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct number page, per_page;
    if (!api_read_number(connection, "page", &page) || !api_read_number(connection, "per_page", &per_page))
        return;
    api_open_params(connection, NULL, &params);
    emit_string(&params, "status", exchange_query(connection, "status="));
    emit_string(&params, "search", exchange_query(connection, "search="));
    emit_string(&params, "sort_by", exchange_query(connection, "sort_by="));
    emit_string(&params, "sort_order", exchange_query(connection, "sort_order="));
    emit_number(&params, "page", page.value);
    if (per_page.given)
        emit_number(&params, "per_page", per_page.value);
    exchange_call(connection, "container.list", &params, api_respond_ok);
}

static void run_get(struct connection *connection)
{
    call_on_container(connection, "container.get", api_respond_ok);
}

static void run_delete(struct connection *connection)
{
    call_on_container(connection, "container.delete", api_respond_deleted);
}

static void on_reported(struct connection *connection, const struct answer *answer)
{
    if (api_check(connection, answer))
        exchange_respond(connection, 200, NULL, NO_SLICE);
}

static void run_report(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, "id", &params);
    if (api_copy_body(connection, "status progress current_step", &params))
        exchange_call(connection, "container.report", &params, on_reported);
}

static void run_stats(struct connection *connection)
{
    exchange_call(connection, "container.stats", NULL, api_respond_ok);
}

static void run_setup_status(struct connection *connection)
{
    exchange_call(connection, "container.setup", NULL, api_respond_ok);
}

static void run_setup_config(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, NULL, &params);
    if (api_copy_body(connection, "api_key", &params))
        exchange_call(connection, "container.setKey", &params, api_respond_ok);
}

static void run_openapi(struct connection *connection)
{
    exchange_respond(connection, 200, JSON_TYPE, slice_of(agentbox_openapi));
}

const struct route container_routes[] = {
    { WSI_TOKEN_POST_URI, "/api/containers", run_create, api_guard, QUERY_SIZE_MAX },
    { WSI_TOKEN_GET_URI, "/api/containers", run_list, api_guard },
    { WSI_TOKEN_GET_URI, "/api/containers/{id}", run_get, api_guard },
    { WSI_TOKEN_DELETE_URI, "/api/containers/{id}", run_delete, api_guard },
    { WSI_TOKEN_POST_URI, "/api/containers/{id}/status", run_report, api_guard, QUERY_SIZE_MAX },
    { WSI_TOKEN_POST_URI, "/api/containers/{id}/query", api_run_query, api_guard, QUERY_SIZE_MAX },
    { WSI_TOKEN_GET_URI, "/api/containers/{id}/logs", api_run_logs, api_guard_with_token, .takes_websocket = true },
    { WSI_TOKEN_GET_URI, "/api/stats", run_stats, api_guard },
    { WSI_TOKEN_GET_URI, "/api/setup/status", run_setup_status, api_guard },
    { WSI_TOKEN_POST_URI, "/api/setup/config", run_setup_config, api_guard },
    { WSI_TOKEN_GET_URI, "/api/openapi.json", run_openapi, api_guard },
    { WSI_TOKEN_OPTIONS_URI, "/api/{rest...}", api_run_preflight },
    { WSI_TOKEN_OPTIONS_URI, "/health", api_run_preflight },
    { 0 },
};
