#include "agent-client/mcp/tool_call.h"

#include <inttypes.h>

#include "agent-client/mcp/wording.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"

enum {
    KEY_DIGITS = 32,
    ECHO_SIZE_MAX = 100,
    GATHERED_SIZE_ENOUGH = 8 * 1024,
};

/* Some models fill in every argument, and say "none" with null or an empty string. */
static struct json given(struct json arguments, const char *name)
{
    struct json value = scan_get(arguments, name);
    return value.kind == KIND_NULL || slice_is(value.text, "\"\"") ? (struct json){ 0 } : value;
}

/* A misspelt argument is refused: ignoring it would send an empty message, or finish a task that failed. */
static bool check_known(const struct tool *tool, struct json key, struct error *error)
{
    BUFFER_AUTO struct buffer names = { 0 };
    for (const struct tool_argument *argument = tool->arguments; argument->name; argument++) {
        if (scan_string_is(key, slice_of(argument->name)))
            return true;
        buffer_format(&names, "%s%s", names.size ? ", " : "", argument->name);
    }
    return fail(error, STATUS_INVALID_PARAMS, "%s has no argument %.*s; it takes %s", tool->name,
                SLICE_ARGS(slice_head(key.text, ECHO_SIZE_MAX)), names.size ? buffer_text(&names) : "none");
}

static const struct tool_step *choose_step(const struct tool *tool, struct json arguments)
{
    for (const struct tool_step *step = tool->steps; step->method; step++) {
        if (!step->when.argument)
            return step;
        struct json value = given(arguments, step->when.argument);
        /* No id is 0, so that too means "none". */
        bool is_given = value.kind && !slice_is(value.text, "0");
        if (step->when.value ? scan_string_is(value, slice_of(step->when.value)) : is_given)
            return step;
    }
    return NULL;
}

/* What the value should have been; NULL if it fits. */
static const char *misfit(enum argument_type type, struct json value)
{
    uint64_t number;
    switch (type) {
    case ARGUMENT_STRING:
        return value.kind == KIND_STRING ? NULL : "a string";
    case ARGUMENT_STEER:
        return value.kind == KIND_BOOLEAN ? NULL : "true or false";
    case ARGUMENT_NUMBER:
    case ARGUMENT_WAIT:
        return scan_unsigned(value, &number) ? NULL : "a number, 0 or more";
    default:
        return NULL;
    }
}

static bool pass_value(struct tool_call *call, const struct tool_argument *argument, struct json value,
                       struct error *error)
{
    enum argument_type type = argument->type;
    uint64_t number = scan_number(value);
    const char *wanted = misfit(type, value);
    if (wanted)
        return fail(error, STATUS_INVALID_PARAMS, "%s must be %s", argument->name, wanted);
    if (type == ARGUMENT_VALUE && value.kind == KIND_STRING)
        return emit_json_or_string(&call->params, argument->parameter, scan_string(value, &call->arena), error);
    if (type == ARGUMENT_WAIT && number)
        call->until_ms = clock_steady_ms() + lesser(number, call->setting.wait_max_ms / 1000) * 1000;
    else if (type == ARGUMENT_STEER)
        emit_text(&call->params, argument->parameter, scan_is_true(value) ? "steer" : "normal");
    else if (argument->parameter)
        emit_raw(&call->params, argument->parameter, value.text);
    return true;
}

static bool pass_argument(struct tool_call *call, const struct tool_argument *argument, struct json arguments,
                          struct error *error)
{
    bool is_needed = argument->is_required || slice_is(slice_of(call->step->needs), argument->name);
    struct json value = is_needed ? scan_get(arguments, argument->name) : given(arguments, argument->name);
    if (!value.kind && argument->fallback)
        scan_document(slice_of(argument->fallback), &value);
    if (!value.kind)
        return !is_needed || fail(error, STATUS_INVALID_PARAMS, "Missing %s", argument->name);
    return pass_value(call, argument, value, error);
}

static void add_implied(struct tool_call *call)
{
    if (call->step->flags & STEP_KEYED) {
        char key[KEY_DIGITS + 1];
        random_hex(key, KEY_DIGITS);
        emit_text(&call->params, "key", key);
    }
    if (call->step->flags & STEP_GATHERS)
        emit_number(&call->params, "limit", 1);
    if (call->step->flags & STEP_CLAIMS) {
        emit_number(&call->params, "leaseMs", call->setting.lease_ms);
        emit_boolean(&call->params, "untilDrained", true);
    }
}

static bool plan(struct tool_call *call, struct json arguments, struct error *error)
{
    const struct tool *tool = call->tool;
    SCAN_EACH (entry, arguments)
        if (!check_known(tool, entry.key, error))
            return false;
    /* Only a tool whose first argument picks the step can be left without one. */
    if (!(call->step = choose_step(tool, arguments)))
        return fail(error, STATUS_INVALID_PARAMS, "%s must be one of %s", tool->arguments->name,
                    tool->arguments->choices);
    if (call->step->forbids && given(arguments, call->step->forbids).kind)
        return fail(error, STATUS_INVALID_PARAMS, "give %s or %s, not both", call->step->when.argument,
                    call->step->forbids);
    emit_open(&call->params, NULL, '{');
    for (const struct tool_argument *argument = tool->arguments; argument->name; argument++)
        if (!pass_argument(call, argument, arguments, error))
            return false;
    add_implied(call);
    emit_close(&call->params, '}');
    return true;
}

void tool_call_start(struct tool_call *call, const struct tool *tool, struct json arguments)
{
    struct error error;
    call->tool = tool;
    if (!plan(call, arguments, &error))
        tool_call_advance(call, arguments, &error);
    else if (call->step->flags & STEP_AWAITS_ANSWER)
        call->question_id = scan_number(scan_get(arguments, "id"));
    else if (call->step->flags & STEP_ENDS_LEASE)
        call->lease_ended = scan_text(scan_get(arguments, "lease"), &call->arena);
}

bool tool_call_waits(const struct tool_call *call)
{
    return call->until_ms && call->step->flags & STEP_WAITS && !call->mail_ids.size;
}

static void await_answer(struct tool_call *call, uint64_t id)
{
    call->question_id = id;
    call->step = call->tool->steps;
    call->params.size = 0;
    buffer_format(&call->params, "{\"id\":%" PRIu64 "}", id);
}

static void explain_waiting(struct tool_call *call)
{
    if (call->question_id)
        buffer_format(&call->text, " To go on waiting, call ask with id %" PRIu64 ".", call->question_id);
}

static void take_refusal(struct tool_call *call, const struct error *error)
{
    enum status status = error->status;
    call->is_error = true;
    buffer_append_text(&call->text, error->text);
    if (status == STATUS_UNAVAILABLE || status == STATUS_STORE_UNAVAILABLE || status == STATUS_TIMED_OUT) {
        buffer_append_byte(&call->text, '.');
        explain_waiting(call);
    }
    /* After any other refusal the task is still the agent's, and it may try again. */
    if (status != STATUS_LEASE_LOST)
        call->lease_ended = NULL;
}

/* Returns whether there is a further step to take. */
static bool take_result(struct tool_call *call, struct json result)
{
    const struct tool_step *step = call->step;
    size_t taken_before = call->mail_ids.size;
    if (step->flags & STEP_ASKS) {
        await_answer(call, scan_number(scan_get(result, "id")));
        return true;
    }
    if (step->render && step->render(call, result))
        return call->mail_ids.size > taken_before && call->text.size < GATHERED_SIZE_ENOUGH;
    if (tool_call_waits(call) && clock_left_ms(call->until_ms))
        return true;
    word_template(call, step->says, result);
    explain_waiting(call);
    return false;
}

void tool_call_advance(struct tool_call *call, struct json result, const struct error *error)
{
    if (!error && take_result(call, result))
        return;
    if (call->mail_ids.size && (error || call->text.size >= GATHERED_SIZE_ENOUGH))
        buffer_append_text(&call->text, "\nMore may be waiting.");
    else if (error)
        take_refusal(call, error);
    call->step = NULL;
}

void tool_call_fini(struct tool_call *call)
{
    buffer_fini(&call->params);
    buffer_fini(&call->text);
    buffer_fini(&call->mail_ids);
    arena_fini(&call->arena);
}
