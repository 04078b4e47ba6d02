/* Two protocols for any other program: lines of JSON to one that stays, and a run of its own for each turn. */
#include "agent-client/drive/driver.h"

static void begin_lines(struct driver *driver)
{
    program_start(driver, NULL);
    buffer_append_text(&driver->unwritten, "{\"type\":\"primer\"");
    emit_raw(&driver->unwritten, "text", scan_get(driver->brief, "primer").text);
    program_end_line(driver);
    driver->is_ready = true;
}

static void give_line(struct driver *driver, const char *tag, const char *text)
{
    buffer_append_text(&driver->unwritten, "{\"type\":\"input\"");
    emit_text(&driver->unwritten, "id", tag);
    emit_text(&driver->unwritten, "text", text);
    program_end_line(driver);
}

static void take_line(struct driver *driver, struct slice text, struct json line)
{
    struct json id = scan_get(line, "id"), cost = scan_get(line, "cost");
    if (json_is(line, "type", "seen"))
        driver->is_in_turn |= driver_saw(driver, scan_text(id, &driver->step));
    else if (json_is(line, "type", "done"))
        driver_end_turn(driver);
    else if (json_is(line, "type", "error"))
        driver_fail(driver, "model_error", "%s", driver_text(driver, line, "text"));
    else if (json_is(line, "type", "conversation"))
        program_remember(driver, scan_text(id, &driver->step));
    else if (json_is(line, "type", "tool_call"))
        report_tool_call(driver, id, driver_text(driver, line, "tool"), scan_get(line, "input"));
    else if (json_is(line, "type", "tool_result"))
        report_tool_result(driver, id, scan_is_true(scan_get(line, "isError")), scan_get(line, "text"));
    else if (json_is(line, "type", "usage"))
        report_usage(driver, (struct usage){ scan_number(scan_get(line, "inputTokens")),
                                             scan_number(scan_get(line, "cachedTokens")),
                                             scan_number(scan_get(line, "outputTokens")), cost.text });
    else
        report_text(driver, json_is(line, "type", "text") ? slice_of(driver_text(driver, line, "text")) : text);
}

const struct protocol lines_protocol = { "lines", begin_lines, give_line, take_line };

static void begin_oneshot(struct driver *driver)
{
    driver->is_ready = true;
}

static void run_once(struct driver *driver, const char *tag, const char *text)
{
    bool remembers = *driver->conversation && scan_count(scan_get(driver->brief, "resume"));
    const char *prompt =
        remembers ? text : arena_format(&driver->step, "%s\n\n%s", driver_text(driver, driver->brief, "primer"), text);
    if (!program_start(driver, prompt))
        buffer_append_text(&driver->unwritten, prompt);
}

/* Output is the only sign that such a program has read anything. */
static void take_output(struct driver *driver, struct slice text, struct json line)
{
    driver_saw(driver, NULL);
    report_text(driver, text);
}

const struct protocol oneshot_protocol = { "oneshot", begin_oneshot, run_once, take_output, true };
