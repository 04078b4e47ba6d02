#include "agent-client/mcp/wording.h"

#include <inttypes.h>

#include "common/emit.h"

/* Without spacing, and with only the escapes that JSON requires, since the rest cost tokens. */
static void add_compact(struct tool_call *call, struct slice json)
{
    while (json.size) {
        struct json token = { slice_head(json, 1) };
        if (json.data[0] == '"') {
            ARENA_AUTO struct arena arena = { 0 };
            struct scanner scanner = scan_begin(json, 1);
            scan_value(&scanner, &token);
            emit_quoted(&call->text, scan_string(token, &arena));
        } else if (json.data[0] > ' ') {
            buffer_append(&call->text, token.text);
        }
        json = slice_after(json, token.text.size);
    }
}

void word_template(struct tool_call *call, const char *template, struct json object)
{
    for (struct slice rest = slice_of(template); rest.data;) {
        buffer_append(&call->text, slice_split(&rest, '{'));
        if (rest.data)
            add_compact(call, scan_get(object, arena_text(&call->arena, slice_split(&rest, '}'))).text);
    }
}

static void add_line(struct tool_call *call, const char *template, struct json object)
{
    if (call->text.size)
        buffer_append_byte(&call->text, '\n');
    word_template(call, template, object);
}

/* For the broker's own words, which need no quotes. */
static void add_word(struct tool_call *call, struct json object, const char *key)
{
    buffer_format(&call->text, " %s", scan_text(scan_get(object, key), &call->arena));
}

bool word_sent(struct tool_call *call, struct json result)
{
    bool has_warning = scan_get(result, "warning").kind;
    word_template(call, has_warning ? "Sent as #{id}, with a warning: {warning}" : "Sent as #{id}.", result);
    return true;
}

bool word_team(struct tool_call *call, struct json result)
{
    add_line(call, "\"human\" is the person in charge", result);
    SCAN_EACH (entry, scan_get(result, "agents")) {
        struct json completion = scan_get(entry.value, "completion");
        add_line(call, "{name}", entry.value);
        if (call->setting.agent && scan_string_is(scan_get(entry.value, "name"), slice_of(call->setting.agent)))
            buffer_append_text(&call->text, " (you)");
        add_word(call, entry.value, "state");
        if (scan_number(scan_get(entry.value, "mail")))
            word_template(call, ", {mail} unread", entry.value);
        if (!completion.kind)
            continue;
        buffer_append_byte(&call->text, ',');
        add_word(call, completion, "status");
        if (scan_string(scan_get(completion, "summary"), &call->arena).size)
            word_template(call, ": {summary}", completion);
    }
    return true;
}

static void add_message(struct tool_call *call, struct json message)
{
    add_line(call, "#{id} {type} from {from}", message);
    if (scan_get(message, "to").kind == KIND_NULL)
        buffer_append_text(&call->text, " to everyone");
    if (scan_string_is(scan_get(message, "priority"), SLICE("steer")))
        buffer_append_text(&call->text, " (urgent)");
    if (scan_number(scan_get(message, "deliveries")) > 1)
        buffer_append_text(&call->text, " (may be a repeat)");
    if (scan_is_true(scan_get(message, "expectsReply")))
        buffer_append_text(&call->text, " (answer with reply)");
    word_template(call, ": {payload}", message);
    emit_raw(&call->mail_ids, NULL, scan_get(message, "id").text);
}

bool word_mail(struct tool_call *call, struct json result)
{
    SCAN_EACH (entry, scan_get(result, "messages"))
        add_message(call, entry.value);
    if (!call->text.size && scan_is_true(scan_get(result, "ended")))
        add_line(call, "No more messages can come.", result);
    return call->text.size;
}

bool word_answer(struct tool_call *call, struct json result)
{
    struct json answer = scan_get(result, "answer");
    if (answer.kind == KIND_OBJECT)
        add_line(call, "{from} answers: {payload}", answer);
    return call->text.size;
}

bool word_value(struct tool_call *call, struct json result)
{
    if (scan_number(scan_get(result, "version")))
        add_line(call, "Version {version}: {value}", result);
    return call->text.size;
}

bool word_task(struct tool_call *call, struct json result)
{
    struct json task = scan_get(result, "task");
    if (scan_is_true(scan_get(result, "drained")))
        add_line(call, "No task is left.", result);
    if (task.kind != KIND_OBJECT)
        return call->text.size;
    call->lease_taken = scan_text(scan_get(task, "lease"), &call->arena);
    add_line(call, scan_get(task, "key").kind ? "Task {key}, lease {lease}" : "Task {id}, lease {lease}", task);
    if (scan_number(scan_get(task, "attempt")) > 1)
        word_template(call, ", attempt {attempt}", task);
    if (!call->setting.renews_leases)
        buffer_format(&call->text, ", yours for %" PRIu64 " minutes", call->setting.lease_ms / 60000);
    word_template(call, ": {payload}", task);
    return true;
}

bool word_queues(struct tool_call *call, struct json result)
{
    SCAN_EACH (entry, scan_get(result, "queues"))
        add_line(call, "{queue}: {ready} ready, {unfinished} unfinished", entry.value);
    return call->text.size;
}
