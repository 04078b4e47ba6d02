/* The course of a turn. Mail is acknowledged only when its turn has ended, so a crash before that loses none. */
#include <stdarg.h>

#include "agent-client/drive/driver.h"
#include "common/encoding.h"

#define EACH_INPUT(input, driver)                                                                                      \
    for (struct input *input = BUFFER_ITEMS(&(driver)->inputs, struct input), *end = input + input_count(driver);      \
         input != end; input++)

enum {
    SUMMARY_SIZE_MAX = 2048,
};

static size_t input_count(const struct driver *driver)
{
    return BUFFER_COUNT(&driver->inputs, struct input);
}

struct json json_at(struct json json, const char *path)
{
    ARENA_AUTO struct arena arena = { 0 };
    for (struct slice rest = slice_of(path); rest.data;)
        json = scan_get(json, arena_text(&arena, slice_split(&rest, '.')));
    return json;
}

bool json_is(struct json json, const char *path, const char *text)
{
    return scan_string_is(json_at(json, path), slice_of(text));
}

const char *driver_text(struct driver *driver, struct json json, const char *path)
{
    return scan_text(json_at(json, path), &driver->step);
}

bool driver_call(struct driver *driver, const char *method)
{
    struct invocation *invocation = driver->invocation;
    if (invoke(invocation, method))
        return true;
    fprintf(stderr, "shoal-agent: %s: %s\n", method, error_of(invocation)->text);
    invocation->result = (struct json){ 0 };
    invocation->exit_code = EXIT_FAILED;
    driver->is_over = true;
    return false;
}

void driver_fail(struct driver *driver, const char *reason, const char *format, ...)
{
    char summary[SUMMARY_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(summary, sizeof summary, format, arguments);
    va_end(arguments);
    if (driver->is_over)
        return;
    fprintf(stderr, "shoal-agent: %s\n", summary);
    emit_text(&driver->invocation->params, "reason", reason);
    emit_text(&driver->invocation->params, "summary", summary);
    driver_call(driver, "turn.fail");
    driver->invocation->exit_code = EXIT_FAILED;
    driver->is_over = true;
}

static void emit_ids(struct driver *driver, const char *key, bool wants_unseen)
{
    struct buffer *params = &driver->invocation->params;
    emit_open(params, key, '[');
    EACH_INPUT(input, driver)
    if (wants_unseen || input->is_seen)
        emit_raw(params, NULL, input->ids);
    emit_close(params, ']');
}

static void make_tag(struct input *input)
{
    char digits[33];
    random_hex(digits, sizeof digits - 1);
    snprintf(input->tag, sizeof input->tag, "%.8s-%.4s-4%.3s-8%.3s-%.12s", digits, digits + 8, digits + 12, digits + 16,
             digits + 20);
}

static void give(struct driver *driver, struct json result)
{
    struct slice list = scan_get(result, "ids").text;
    struct input input = { .ids = slice_copy((struct slice){ list.data + 1, list.size - 2 }) };
    make_tag(&input);
    BUFFER_PUSH(&driver->inputs, input);
    driver->protocol->give(driver, input.tag, driver_text(driver, result, "text"));
}

void driver_ask_for_input(struct driver *driver)
{
    struct invocation *invocation = driver->invocation;
    emit_boolean(&invocation->params, "working", driver->is_in_turn || input_count(driver));
    emit_ids(driver, "held", true);
    if (!driver_call(driver, "turn.next"))
        return;
    report_brokers_event(driver);
    struct json result = invocation->result, pause = scan_get(result, "pauseMs");
    driver->ask_ms = pause.kind ? clock_steady_ms() + scan_number(pause) : CLOCK_NEVER;
    if (scan_get(result, "status").kind) {
        invocation->exit_code = json_is(result, "status", "success") ? 0 : EXIT_FAILED;
        driver->is_over = true;
    } else if (scan_get(result, "text").kind) {
        give(driver, result);
    }
}

bool driver_saw(struct driver *driver, const char *tag)
{
    bool is_news = false;
    EACH_INPUT(input, driver)
    if (!input->is_seen && (!tag || strcmp(tag, input->tag) == 0))
        is_news = input->is_seen = true;
    if (!is_news)
        return false;
    emit_ids(driver, "ids", false);
    return driver_call(driver, "message.seen");
}

void driver_end_turn(struct driver *driver)
{
    struct invocation *invocation = driver->invocation;
    /* A failed turn's mail stays in the mailbox, for the next attempt. */
    if (driver->is_over)
        return;
    emit_ids(driver, "ids", false);
    /* An escape can take six bytes for one. */
    emit_string(&invocation->params, "text",
                slice_head(buffer_slice(&driver->last_text), invocation->client.request_bytes_max / 8));
    if (driver_call(driver, "turn.end"))
        report_brokers_event(driver);
    /* A steer that came too late for this turn is still with the program, which starts another for it. */
    struct input *kept = BUFFER_ITEMS(&driver->inputs, struct input);
    size_t count = 0;
    EACH_INPUT(input, driver)
    {
        if (input->is_seen)
            slice_free(&input->ids);
        else
            kept[count++] = *input;
    }
    driver->inputs.size = count * sizeof *kept;
    driver->last_text.size = driver->ask_ms = 0;
    driver->is_in_turn = false;
}
