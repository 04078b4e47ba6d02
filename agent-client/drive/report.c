/* The one format for what any agent does. The output has all of it; the session's events keep less of a long value. */
#include "agent-client/commands/print.h"
#include "agent-client/drive/driver.h"

enum {
    /* Both leave an event below the size at which the broker would drop all of its data. */
    VALUE_SIZE_MAX = 3000,
    ABRIDGED_SIZE = 500,
    NAME_KEPT_MAX = 128,
};

static void print_line(struct driver *driver, const char *type, struct slice data)
{
    BUFFER_AUTO struct buffer line = { 0 };
    emit_open(&line, NULL, '{');
    emit_text(&line, "type", type);
    emit_time(&line, "timestamp", clock_wall_ms());
    emit_text(&line, "name", driver->invocation->client.options.agent);
    emit_raw(&line, "data", data);
    emit_close(&line, '}');
    puts(buffer_text(&line));
    fflush(stdout);
}

void report_brokers_event(struct driver *driver)
{
    struct json event = scan_get(driver->invocation->result, "event");
    if (event.kind)
        print_line(driver, driver_text(driver, event, "type"), scan_get(event, "data").text);
}

/* `data` is an open object, to which the value is added last. */
static void report(struct driver *driver, const char *type, struct buffer *data, const char *key, struct json value)
{
    size_t size_before = data->size;
    emit_raw(data, key, value.text);
    emit_close(data, '}');
    print_line(driver, type, buffer_slice(data));
    if (value.text.size > VALUE_SIZE_MAX) {
        struct slice text = value.kind == KIND_STRING ? scan_string(value, &driver->step) : value.text;
        data->size = size_before;
        emit_string(data, key, slice_head(text, ABRIDGED_SIZE));
        buffer_append_text(data, ",\"abridged\":true}");
    }
    emit_number(&driver->invocation->params, "serial", ++driver->report_count);
    emit_text(&driver->invocation->params, "type", type);
    emit_raw(&driver->invocation->params, "data", buffer_slice(data));
    driver_call(driver, "turn.report");
}

static void report_string(struct driver *driver, const char *type, struct buffer *data, const char *key,
                          struct slice text)
{
    BUFFER_AUTO struct buffer quoted = { 0 };
    emit_quoted(&quoted, text);
    report(driver, type, data, key, (struct json){ buffer_slice(&quoted), KIND_STRING, true });
}

static void report_words(struct driver *driver, const char *type, struct slice text)
{
    BUFFER_AUTO struct buffer data = { 0 };
    emit_open(&data, NULL, '{');
    report_string(driver, type, &data, "text", text);
}

void report_text(struct driver *driver, struct slice text)
{
    /* All that a one-shot program prints is its answer; of the others, the last thing they say. */
    if (!driver->protocol->exits_after_turn)
        driver->last_text.size = 0;
    if (driver->last_text.size < driver->invocation->client.request_bytes_max)
        buffer_format(&driver->last_text, "%s%.*s", driver->last_text.size ? "\n" : "", SLICE_ARGS(text));
    if (text.size)
        report_words(driver, "turn.text", text);
}

void report_warning(struct driver *driver, struct slice text)
{
    report_words(driver, "turn.warning", text);
}

static void open_call(struct driver *driver, struct json id, struct buffer *data)
{
    emit_open(data, NULL, '{');
    emit_string(data, "id", slice_head(scan_string(id, &driver->step), NAME_KEPT_MAX));
}

void report_tool_call(struct driver *driver, struct json id, const char *tool, struct json input)
{
    BUFFER_AUTO struct buffer data = { 0 };
    open_call(driver, id, &data);
    emit_string(&data, "tool", slice_head(slice_of(tool), NAME_KEPT_MAX));
    report(driver, "turn.tool_call", &data, "input", input);
}

void report_tool_result(struct driver *driver, struct json id, bool is_error, struct json output)
{
    BUFFER_AUTO struct buffer data = { 0 }, text = { 0 };
    if (output.kind == KIND_ARRAY)
        SCAN_EACH (block, output)
            buffer_format(
                &text, "%s%s", text.size ? "\n" : "",
                member_text(block.value, json_is(block.value, "type", "text") ? "text" : "type", &driver->step));
    else if (output.kind > KIND_NULL)
        buffer_append(&text, output.kind == KIND_STRING ? scan_string(output, &driver->step) : output.text);
    open_call(driver, id, &data);
    emit_boolean(&data, "isError", is_error);
    report_string(driver, "turn.tool_result", &data, "text", buffer_slice(&text));
}

void report_usage(struct driver *driver, struct usage usage)
{
    struct buffer *params = &driver->invocation->params;
    emit_number(params, "serial", ++driver->report_count);
    emit_number(params, "inputTokens", usage.input);
    emit_number(params, "cachedTokens", usage.cached);
    emit_number(params, "outputTokens", usage.output);
    emit_raw(params, "cost", usage.cost);
    emit_raw(params, "costBefore", usage.cost_before);
    if (driver_call(driver, "turn.usage"))
        report_brokers_event(driver);
}
