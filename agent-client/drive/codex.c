/* Codex, through its app server. A turn/start during a turn adds to that turn, so one request wakes and steers. */
#include <limits.h>

#include "agent-client/drive/driver.h"
#include "common/version.h"

/* A request's id says what it was. */
enum request_id {
    REQUEST_INITIALIZE = 1,
    REQUEST_CONFIGURATION,
    REQUEST_RESUME,
    REQUEST_START,
    REQUEST_TURN,
};

/* Codex gives an MCP server only the variables that are named, and hides its tools behind a search unless told. */
#define MCP_SERVER                                                                                                     \
    "{\"command\":\"shoal-agent\",\"args\":[\"mcp\"],\"required\":true,\"tool_timeout_sec\":86400,"                    \
    "\"omit_tools_from\":[\"deferred\"],\"default_tools_approval_mode\":\"approve\","                                  \
    "\"env_vars\":[\"SHOAL_URL\",\"SHOAL_SOCKET\",\"SHOAL_SESSION\",\"SHOAL_AGENT\",\"SHOAL_TOKEN\",\"SHOAL_DRIVEN\"]" \
    "}"

/* Opens the request's parameters; send_request closes them. */
static struct buffer *open_request(struct driver *driver, enum request_id id, const char *method)
{
    buffer_format(&driver->unwritten, "{\"id\":%d,\"method\":\"%s\",\"params\":{", id, method);
    return &driver->unwritten;
}

static void send_request(struct driver *driver)
{
    emit_close(&driver->unwritten, '}');
    program_end_line(driver);
}

/* Codex makes no apply_patch command if its home seems to be in /tmp, as it does through the link to the state. */
static void name_home(struct driver *driver)
{
    char real[PATH_MAX];
    if (realpath(arena_format(&driver->step, "%s/.codex", variable("HOME") ?: ""), real))
        setenv("CODEX_HOME", real, false);
}

static void begin(struct driver *driver)
{
    name_home(driver);
    program_start(driver, NULL);
    buffer_append_text(open_request(driver, REQUEST_INITIALIZE, "initialize"),
                       "\"clientInfo\":{\"name\":\"shoal\",\"version\":\"" SHOAL_RELEASE "\"}");
    send_request(driver);
}

static void read_configuration(struct driver *driver)
{
    open_request(driver, REQUEST_CONFIGURATION, "config/read");
    send_request(driver);
}

/* The sandbox is Shoal's, and nobody is there to approve a command. */
static void open_thread(struct driver *driver, struct json configuration)
{
    bool resumes = *driver->conversation;
    const char *url = variable("OPENAI_BASE_URL");
    struct buffer *params =
        open_request(driver, resumes ? REQUEST_RESUME : REQUEST_START, resumes ? "thread/resume" : "thread/start");
    buffer_append_text(params, "\"approvalPolicy\":\"never\",\"sandbox\":\"danger-full-access\"");
    emit_text(params, "developerInstructions",
              arena_format(&driver->step, "%s\n\n%s", driver_text(driver, configuration, "developer_instructions"),
                           driver_text(driver, driver->brief, "primer")));
    if (resumes) {
        emit_text(params, "threadId", driver->conversation);
        emit_boolean(params, "excludeTurns", true);
    }
    emit_string_if(params, "modelProvider", url ? SLICE("shoal") : NO_SLICE);
    buffer_append_text(params, ",\"config\":{\"mcp_servers.shoal\":" MCP_SERVER);
    if (url) {
        buffer_append_text(params, ",\"model_providers.shoal\":{\"name\":\"Shoal's gateway\","
                                   "\"env_key\":\"OPENAI_API_KEY\",\"wire_api\":\"responses\"");
        emit_text(params, "base_url", url);
        emit_close(params, '}');
    }
    emit_close(params, '}');
    send_request(driver);
}

static void give(struct driver *driver, const char *tag, const char *text)
{
    struct buffer *params = open_request(driver, REQUEST_TURN, "turn/start");
    emit_text(params, "threadId", driver->conversation);
    emit_text(params, "clientUserMessageId", tag);
    buffer_append_text(params, ",\"input\":[{\"type\":\"text\"");
    emit_text(params, "text", text);
    buffer_append_text(params, "}]");
    send_request(driver);
}

static void take_reply(struct driver *driver, uint64_t id, struct json reply)
{
    const char *refusal = driver_text(driver, reply, "error.message");
    if (*refusal && id == REQUEST_RESUME && strstr(refusal, "no rollout")) {
        program_forget(driver);
        read_configuration(driver);
    } else if (*refusal) {
        driver_fail(driver, "program_error", "codex: %s", refusal);
    } else if (id == REQUEST_INITIALIZE) {
        buffer_append_text(&driver->unwritten, "{\"method\":\"initialized\"}\n");
        read_configuration(driver);
    } else if (id == REQUEST_CONFIGURATION) {
        open_thread(driver, json_at(reply, "result.config"));
    } else if (id != REQUEST_TURN) {
        program_remember(driver, driver_text(driver, reply, "result.thread.id"));
        driver->is_ready = true;
    }
}

/* The items that are tool calls, with the members that hold their input and their output. */
static const struct {
    const char *type, *input, *output;
} tools[] = {
    { "commandExecution", "command", "aggregatedOutput" },
    { "mcpToolCall", "arguments", "result.content" },
    { "fileChange", "changes", "status" },
    { "webSearch", "query", "action" },
    { "imageView", "path", "path" },
    { "collabAgentToolCall", "prompt", "status" },
};

static void take_item(struct driver *driver, struct json item, bool is_complete)
{
    const char *type = driver_text(driver, item, "type"), *server = driver_text(driver, item, "server");
    struct json id = scan_get(item, "id"), error = json_at(item, "error.message");
    if (is_complete && strcmp(type, "userMessage") == 0)
        driver_saw(driver, driver_text(driver, item, "clientId"));
    if (is_complete && strcmp(type, "agentMessage") == 0)
        report_text(driver, slice_of(driver_text(driver, item, "text")));
    for (size_t index = 0; index < COUNT_OF(tools); index++) {
        if (strcmp(type, tools[index].type) != 0)
            continue;
        if (is_complete)
            report_tool_result(driver, id, json_is(item, "status", "failed"),
                               error.kind ? error : json_at(item, tools[index].output));
        else
            report_tool_call(
                driver, id,
                *server ? arena_format(&driver->step, "mcp__%s__%s", server, driver_text(driver, item, "tool")) : type,
                scan_get(item, tools[index].input));
    }
}

/* The same figures may come twice, and those of the last request come again when a thread is resumed. */
static void count_usage(struct driver *driver, struct json usage)
{
    struct slice total = scan_get(usage, "total").text;
    if (driver->is_in_turn && !slice_equals(total, driver->counted))
        report_usage(driver, (struct usage){ scan_number(json_at(usage, "last.inputTokens")),
                                             scan_number(json_at(usage, "last.cachedInputTokens")),
                                             scan_number(json_at(usage, "last.outputTokens")) });
    slice_replace(&driver->counted, total);
}

static void take_error(struct driver *driver, struct json error, bool is_final)
{
    const char *details = driver_text(driver, error, "additionalDetails");
    const char *cause = *details ? details : driver_text(driver, error, "message");
    const char *kind = arena_text(&driver->step, scan_get(error, "codexErrorInfo").text);
    if (strstr(kind, ":401") || strstr(kind, "unauthorized"))
        driver_fail(driver, "bad_key", "the model's service refused the key: %s", cause);
    else if (is_final)
        driver_fail(driver, "model_error", "%s", cause);
    else
        report_warning(driver, slice_of(arena_format(&driver->step, "trying the model again after: %s", cause)));
}

/* Of the thread that the driver opened. The model may have started others. */
static void take_news(struct driver *driver, const char *method, struct json params)
{
    if (strcmp(method, "turn/started") == 0) {
        driver->is_in_turn = true;
        driver->ask_ms = 0;
    } else if (strcmp(method, "item/started") == 0 || strcmp(method, "item/completed") == 0) {
        take_item(driver, scan_get(params, "item"), strcmp(method, "item/completed") == 0);
    } else if (strcmp(method, "error") == 0 && scan_is_true(scan_get(params, "willRetry"))) {
        take_error(driver, scan_get(params, "error"), false);
    } else if (strcmp(method, "turn/completed") == 0) {
        if (json_is(params, "turn.status", "failed"))
            take_error(driver, json_at(params, "turn.error"), true);
        driver_end_turn(driver);
    }
}

static void take(struct driver *driver, struct slice text, struct json line)
{
    const char *method = driver_text(driver, line, "method");
    struct json id = scan_get(line, "id"), params = scan_get(line, "params");
    if (id.kind && *method)
        buffer_format(&driver->unwritten, "{\"id\":%.*s,\"error\":{\"code\":-32601,\"message\":\"nobody is here\"}}\n",
                      SLICE_ARGS(id.text));
    else if (id.kind)
        take_reply(driver, scan_number(id), line);
    else if (strcmp(method, "thread/tokenUsage/updated") == 0)
        count_usage(driver, scan_get(params, "tokenUsage"));
    else if (json_is(params, "threadId", driver->conversation))
        take_news(driver, method, params);
}

const struct protocol codex_protocol = { "codex", begin, give, take };
