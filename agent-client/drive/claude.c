/*
 * Claude Code, with stream-json in both directions. It adds a line that comes during a turn to the next tool result,
 * and echoes each line once that is in the model's input, so steering needs no hook beside the user's own.
 */
#include <unistd.h>

#include "agent-client/drive/driver.h"
#include "common/process.h"

enum {
    HTTP_UNAUTHORIZED = 401,
};

/* Asked at the start and after each tool call, so that a limit holds within a long turn. It calls no model. */
static void ask_for_usage(struct driver *driver)
{
    buffer_format(&driver->unwritten,
                  "{\"type\":\"control_request\",\"request_id\":\"%u\",\"request\":{\"subtype\":\"get_usage\"}}\n",
                  ++driver->request_count);
}

static void begin(struct driver *driver)
{
    program_start(driver, NULL);
    ask_for_usage(driver);
}

static void give(struct driver *driver, const char *tag, const char *text)
{
    struct buffer *line = &driver->unwritten;
    buffer_append_text(line, "{\"type\":\"user\",\"message\":{\"role\":\"user\"");
    emit_text(line, "content", text);
    emit_close(line, '}');
    emit_text(line, "uuid", tag);
    /* Otherwise an @path in a teammate's text would attach that file. It also puts off the list of skills. */
    const char *quoted = strstr(text, "[shoal] ");
    if (quoted && strchr(quoted, '@'))
        emit_boolean(line, "client_composed", true);
    program_end_line(driver);
}

static void take_blocks(struct driver *driver, struct json line)
{
    bool is_models = json_is(line, "type", "assistant") && !scan_get(line, "error").kind;
    SCAN_EACH (entry, json_at(line, "message.content")) {
        struct json block = entry.value;
        if (json_is(block, "type", "text") && is_models)
            report_text(driver, slice_of(driver_text(driver, block, "text")));
        else if (json_is(block, "type", "tool_use"))
            report_tool_call(driver, scan_get(block, "id"), driver_text(driver, block, "name"),
                             scan_get(block, "input"));
        else if (json_is(block, "type", "tool_result"))
            report_tool_result(driver, scan_get(block, "tool_use_id"), scan_is_true(scan_get(block, "is_error")),
                               scan_get(block, "content"));
    }
}

/* Claude Code gives running totals, which for a resumed conversation may start above nothing. */
static void count_usage(struct driver *driver, struct json cost, struct json models)
{
    struct usage total = { 0 }, before = driver->total;
    SCAN_EACH (model, models) {
        uint64_t cached = scan_number(scan_get(model.value, "cacheReadInputTokens"));
        total.cached += cached;
        total.input += cached + scan_number(scan_get(model.value, "inputTokens")) +
                       scan_number(scan_get(model.value, "cacheCreationInputTokens"));
        total.output += scan_number(scan_get(model.value, "outputTokens"));
    }
    bool has_fallen = total.input < before.input || total.cached < before.cached || total.output < before.output;
    if (!models.kind || (has_fallen && total.input))
        return;
    /* Totals that are back at nothing were reset, as by /clear; any others that are lower are stale. */
    if (driver->is_ready && !has_fallen && total.input + total.output > before.input + before.output)
        report_usage(driver, (struct usage){ total.input - before.input, total.cached - before.cached,
                                             total.output - before.output, cost.text, driver->counted });
    driver->total = total;
    slice_replace(&driver->counted, cost.text);
}

static void take_usage(struct driver *driver, struct json session)
{
    count_usage(driver, scan_get(session, "total_cost_usd"), scan_get(session, "model_usage"));
    driver->is_ready = true;
}

/* A new driver is the simplest way to start over: the broker offers again whatever this one held. */
static void start_over(struct driver *driver)
{
    program_forget(driver);
    program_stop(driver);
    execl(process_own_path(&driver->step), "shoal-agent", "drive", NULL);
}

static void take_result(struct driver *driver, struct json result)
{
    struct entries errors = scan_entries(scan_get(result, "errors"));
    const char *cause =
        scan_next_entry(&errors) ? scan_text(errors.value, &driver->step) : driver_text(driver, result, "result");
    if (!driver->is_in_turn && *driver->conversation && strstr(cause, "No conversation found"))
        start_over(driver);
    count_usage(driver, scan_get(result, "total_cost_usd"), scan_get(result, "modelUsage"));
    if (!scan_is_true(scan_get(result, "is_error")))
        driver_end_turn(driver);
    else if (json_is(result, "subtype", "error_max_budget_usd"))
        driver_fail(driver, "max_cost", "%s", cause);
    else
        driver_fail(driver, driver->is_in_turn ? "model_error" : "program_error", "%s", cause);
}

/* Claude Code would go on trying a refused key for minutes. */
static void take_retry(struct driver *driver, struct json line)
{
    const char *cause = driver_text(driver, line, "error");
    if (scan_number(scan_get(line, "error_status")) == HTTP_UNAUTHORIZED)
        driver_fail(driver, "bad_key", "the model's service refused the key: 401 %s", cause);
    else
        report_warning(driver, slice_of(arena_format(&driver->step, "trying the model again after: %s", cause)));
}

static void take(struct driver *driver, struct slice text, struct json line)
{
    if (json_is(line, "subtype", "init")) {
        driver->is_in_turn = true;
        driver->ask_ms = 0;
    } else if (scan_is_true(scan_get(line, "isReplay"))) {
        program_remember(driver, driver_text(driver, line, "session_id"));
        driver_saw(driver, driver_text(driver, line, "uuid"));
    } else if (json_is(line, "type", "command_lifecycle") && json_is(line, "state", "completed")) {
        /* A slash command is not always echoed. */
        if (driver_saw(driver, driver_text(driver, line, "command_uuid")) && !driver->is_in_turn)
            driver_end_turn(driver);
    } else if (json_is(line, "type", "control_response")) {
        take_usage(driver, json_at(line, "response.response.session"));
    } else if (json_is(line, "subtype", "api_retry")) {
        take_retry(driver, line);
    } else if (json_is(line, "error", "authentication_failed")) {
        driver_fail(driver, "bad_key", "the model's service refused the key: %.*s",
                    SLICE_ARGS(json_at(line, "message.content").text));
    } else if (json_is(line, "type", "result")) {
        take_result(driver, line);
    } else {
        take_blocks(driver, line);
        if (json_is(line, "type", "user"))
            ask_for_usage(driver);
    }
}

const struct protocol claude_protocol = { "claude", begin, give, take };
