#include "session/harness/entry_events.h"

#include "common/emit.h"
#include "session/harness/model/items.h"

enum {
    /* Leaves an event well within what a request may have. */
    INPUT_DEPTH_MAX = 64,
};

static void emit_members(const struct entry *entry, const char *type, struct json members, struct buffer *out)
{
    run_event_open(out, type, entry->run_id);
    SCAN_EACH (member, members) {
        if (scan_string_is(member.key, SLICE("kind")) || scan_string_is(member.key, SLICE("runId")))
            continue;
        emit_raw(out, NULL, member.key.text);
        buffer_append_byte(out, ':');
        buffer_append(out, member.value.text);
    }
    emit_close(out, '}');
}

/* Arguments that are not JSON are shown as the string that they are. */
static void emit_call(const struct entry *entry, struct json item, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json arguments = scan_get(item, "arguments"), input;
    struct scanner scanner = scan_begin(slice_of(scan_text(arguments, &arena)), INPUT_DEPTH_MAX);
    run_event_open(out, "tool_call", entry->run_id);
    emit_raw(out, "id", scan_get(item, "call_id").text);
    emit_raw(out, "tool", scan_get(item, "name").text);
    emit_raw(out, "input", scan_value(&scanner, &input) && scan_finish(&scanner) ? input.text : arguments.text);
    emit_close(out, '}');
}

/* The service has run it already, and keeps what it found to itself. */
static void emit_search(const struct entry *entry, struct json item, struct buffer *out)
{
    for (int is_result = 0; is_result < 2; is_result++) {
        run_event_open(out, is_result ? "tool_result" : "tool_call", entry->run_id);
        emit_raw(out, "id", scan_get(item, "id").text);
        emit_text(out, "tool", "web_search");
        if (is_result) {
            emit_boolean(out, "isError", scan_string_is(scan_get(item, "status"), SLICE("failed")));
            emit_text(out, "text", "");
        } else {
            emit_raw(out, "input", scan_get(item, "action").text);
        }
        emit_close(out, '}');
    }
}

static void emit_message(const struct entry *entry, struct json item, struct buffer *out)
{
    run_event_open(out, "text", entry->run_id);
    emit_open(out, "text", '"');
    item_append_text(item, out);
    buffer_append_text(out, "\"}");
}

static void emit_response(const struct entry *entry, struct buffer *out)
{
    SCAN_EACH (item, scan_get(entry->json, "items"))
        if (item_is(item.value, "message"))
            emit_message(entry, item.value, out);
        else if (item_is(item.value, "function_call"))
            emit_call(entry, item.value, out);
        else if (item_is(item.value, "web_search_call"))
            emit_search(entry, item.value, out);
    if (scan_get(entry->json, "usage").kind)
        emit_members(entry, "usage", scan_get(entry->json, "usage"), out);
}

void entry_emit_events(const struct entry *entry, struct buffer *out)
{
    static const char *const types[] = { [ENTRY_USER] = "seen", [ENTRY_OUTPUT] = "tool_result", [ENTRY_END] = "ended" };
    if (entry->kind == ENTRY_MODEL)
        emit_response(entry, out);
    else
        emit_members(entry, types[entry->kind], entry->json, out);
}
