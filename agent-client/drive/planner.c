/* The built-in planner. The harness stands in for a program, and its events are lines of the lines protocol. */
#include <fcntl.h>
#include <unistd.h>

#include "agent-client/drive/driver.h"
#include "agent-client/sandbox/forwarder.h"
#include "common/driver_files.h"
#include "common/file.h"

enum {
    PAUSE_MS = 200,
    /* For the harness to attach again, as after a restart of the broker. */
    PATIENCE_MS = 5 * 60 * 1000,
};

static struct reader {
    struct invocation invocation;
    uint64_t cursor;
    int ends[2];
} reader;

static void *read_events(void *unused)
{
    struct invocation *invocation = &reader.invocation;
    for (emit_open(&invocation->params, NULL, '{');;) {
        emit_number(&invocation->params, "after", reader.cursor);
        if (invoke_until(invocation, "harness.events", "wait", CLOCK_NEVER, NULL)) {
            reader.cursor = scan_number(scan_get(invocation->result, "cursor"));
            SCAN_EACH (event, scan_get(invocation->result, "events"))
                dprintf(reader.ends[1], "%.*s\n", SLICE_ARGS(event.value.text));
        } else if (error_of(invocation)->status == STATUS_GAP || error_of(invocation)->status == STATUS_NOT_FOUND) {
            /* What is missing could be the end of the turn. */
            dprintf(reader.ends[1], "{\"type\":\"error\",\"text\":\"the harness no longer has this turn's events\"}\n");
            return NULL;
        } else {
            clock_sleep_ms(PAUSE_MS);
        }
    }
}

static void start_reader(struct driver *driver)
{
    reader.cursor = scan_number(scan_get(driver->invocation->result, "cursor"));
    if (!client_init(&reader.invocation.client, &driver->invocation->client.options) ||
        pipe2(reader.ends, O_CLOEXEC) < 0 || !thread_start(read_events, NULL))
        driver_fail(driver, "program_error", "cannot start a thread");
    fcntl(driver->from_program = reader.ends[0], F_SETFL, O_NONBLOCK);
}

/* An earlier attempt may have left a run going. Its mail comes again. */
static void begin(struct driver *driver)
{
    invoke(driver->invocation, "harness.interrupt");
    driver->is_ready = true;
}

static void give(struct driver *driver, const char *tag, const char *text)
{
    struct invocation *invocation = driver->invocation;
    for (uint64_t until_ms = clock_steady_ms() + PATIENCE_MS;; clock_sleep_ms(PAUSE_MS)) {
        emit_text(&invocation->params, "id", tag);
        emit_text(&invocation->params, "message", text);
        emit_raw(&invocation->params, "system", scan_get(driver->brief, "primer").text);
        if (invoke(invocation, "harness.send"))
            break;
        enum status status = error_of(invocation)->status;
        if ((status != STATUS_UNAVAILABLE && status != STATUS_LIMIT_REACHED) || !clock_left_ms(until_ms)) {
            driver_fail(driver, "program_error", "%s", error_of(invocation)->text);
            return;
        }
    }
    if (driver->from_program < 0)
        start_reader(driver);
}

static void take_end(struct driver *driver, struct json event)
{
    const char *reason = driver_text(driver, event, "reason");
    if (json_is(event, "status", "failed"))
        driver_fail(driver, slice_lists(SLICE("bad_key max_cost"), ' ', slice_of(reason)) ? reason : "model_error",
                    "%s", driver_text(driver, event, "error"));
    driver_end_turn(driver);
}

static void take(struct driver *driver, struct slice text, struct json event)
{
    struct slice type = slice_of(driver_text(driver, event, "type"));
    if (slice_is(type, "ended"))
        take_end(driver, event);
    else if (slice_lists(SLICE("warning retry"), ' ', type))
        report_warning(driver, slice_of(driver_text(driver, event, "text")));
    else if (slice_lists(SLICE("seen text tool_call tool_result usage error"), ' ', type))
        lines_protocol.take(driver, text, event);
}

const struct protocol planner_protocol = { PLANNER_PROTOCOL, begin, give, take };
