#include "common/query.h"

#include <strings.h>

#include "common/clock.h"
#include "common/emit.h"

enum {
    OUTPUT_TOKENS_MAX = 32000,
};

/* Arrays of characters rather than pointers, since this is part of shoal-agent. */
static const struct query_option {
    char name[25], flag[25];
    unsigned char kind;
} options[] = {
    { "model", "model", KIND_STRING },
    { "fallback_model", "fallback-model", KIND_STRING },
    { "system_prompt", "system-prompt", KIND_STRING },
    { "append_system_prompt", "append-system-prompt", KIND_STRING },
    { "session_id", "session-id", KIND_STRING },
    { "resume", "resume", KIND_STRING },
    { "max_turns", "max-turns", KIND_NUMBER },
    { "max_thinking_tokens", "max-thinking-tokens", KIND_NUMBER },
    { "max_budget_usd", "max-budget-usd", KIND_NUMBER },
    { "allowed_tools", "allowedTools", KIND_ARRAY },
    { "disallowed_tools", "disallowedTools", KIND_ARRAY },
    { "continue_conversation", "continue", KIND_BOOLEAN },
    { "include_partial_messages", "include-partial-messages", KIND_BOOLEAN },
    { "cwd", "", KIND_STRING },
    { "max_output_tokens", "", KIND_NUMBER },
};

static bool starts_with_any_case(struct slice text, struct slice start)
{
    return text.size >= start.size && strncasecmp(text.data, start.data, start.size) == 0;
}

struct slice query_find_body(struct slice input, unsigned *refusal)
{
    struct slice rest = input;
    size_t length = 0;
    *refusal = 0;
    for (struct slice line; (line = slice_split(&rest, '\n')).size > 1 && rest.data;) {
        if (starts_with_any_case(line, SLICE("transfer-encoding:")))
            *refusal = 411;
        for (size_t at = 0; starts_with_any_case(line, SLICE("content-length:")) && at < line.size; at++)
            if (line.data[at] >= '0' && line.data[at] <= '9' && length <= QUERY_SIZE_MAX)
                length = length * 10 + (size_t)(line.data[at] - '0');
    }
    if (length > QUERY_SIZE_MAX || input.size - rest.size > QUERY_HEAD_SIZE_MAX)
        *refusal = 413;
    return rest.size >= length ? slice_head(rest, length) : NO_SLICE;
}

/* A value follows its flag after '=', so that none can be taken for another flag. */
static bool add_option(const struct query_option *option, struct json value, struct query *query, struct arena *arena)
{
    BUFFER_AUTO struct buffer word = { 0 };
    bool is_sound = value.kind == option->kind, is_wanted = value.kind == KIND_STRING || scan_is_true(value);
    buffer_format(&word, "--%s", option->flag);
    if (value.kind == KIND_STRING)
        buffer_format(&word, "=%s", scan_text(value, arena));
    if (value.kind == KIND_NUMBER) {
        buffer_format(&word, "=%.*s", SLICE_ARGS(value.text));
        is_wanted = scan_number(value) || strcmp(option->name, "max_thinking_tokens") != 0;
    }
    SCAN_EACH (entry, value) {
        buffer_format(&word, "%c%s", is_wanted ? ',' : '=', scan_text(entry.value, arena));
        is_sound &= entry.value.kind == KIND_STRING;
        is_wanted = true;
    }
    if (is_wanted && *option->flag)
        words_add(&query->arguments, arena_text(arena, buffer_slice(&word)), arena);
    return is_sound;
}

bool query_read(struct json request, struct query *query, struct arena *arena, struct error *error)
{
    struct json given = scan_get(request, "options"), tokens = scan_get(given, "max_output_tokens");
    const char *directory = scan_text(scan_get(given, "cwd"), arena);
    *query = (struct query){
        .prompt = scan_string(scan_get(request, "prompt"), arena),
        .directory = *directory ? directory : NULL,
        .output_tokens = tokens.kind > KIND_NULL ? greater(lesser(scan_number(tokens), OUTPUT_TOKENS_MAX), 1) : 0,
    };
    if (!query->prompt.data || (given.kind > KIND_NULL && given.kind != KIND_OBJECT))
        return fail(error, STATUS_INVALID_PARAMS, "prompt must be a string, and options an object");
    if (strspn(arena_text(arena, query->prompt), " \t\r\n") == query->prompt.size)
        return fail(error, STATUS_INVALID_REQUEST, "prompt must not be empty");
    WORDS_ADD(&query->arguments, arena, "claude", "--print", "--output-format=stream-json", "--verbose",
              "--permission-mode=default");
    if (scan_get(given, "system_prompt").kind <= KIND_NULL)
        words_add(&query->arguments, "--system-prompt=", arena);
    for (const struct query_option *option = options; option < options + COUNT_OF(options); option++) {
        struct json value = scan_get(given, option->name);
        if (value.kind > KIND_NULL && !add_option(option, value, query, arena))
            return fail(error, STATUS_INVALID_PARAMS, "options.%s has the wrong type", option->name);
    }
    return true;
}

static void copy_members(struct json object, const char *left_out, struct buffer *out)
{
    SCAN_EACH (entry, object) {
        if (!entry.is_object || scan_string_is(entry.key, slice_of(left_out)) ||
            scan_string_is(entry.key, SLICE("type")))
            continue;
        buffer_format(out, ",%.*s:%.*s", SLICE_ARGS(entry.key.text), SLICE_ARGS(entry.value.text));
    }
}

/* AgentBox's clients look for these two within the message. */
static void emit_message(struct json line, struct buffer *out)
{
    static const char *const moved[] = { "error", "parent_tool_use_id" };
    buffer_append_text(out, ",\"message\":{\"type\":\"message\"");
    copy_members(scan_get(line, "message"), "", out);
    for (size_t index = 0; index < COUNT_OF(moved); index++)
        if (scan_get(line, moved[index]).kind > KIND_NULL)
            emit_raw(out, moved[index], scan_get(line, moved[index]).text);
    emit_close(out, '}');
}

/* Claude Code writes resetsAt, and AgentBox resets_at. */
static void emit_rate_limit(struct json line, struct buffer *out)
{
    emit_open(out, "rate_limit_info", '{');
    SCAN_EACH (entry, scan_get(line, "rate_limit_info")) {
        if (!entry.is_object || entry.key.escaped)
            continue;
        emit_key(out, NULL);
        for (const char *at = entry.key.text.data; at < entry.key.text.data + entry.key.text.size; at++)
            if (*at >= 'A' && *at <= 'Z')
                buffer_format(out, "_%c", *at - 'A' + 'a');
            else
                buffer_append_byte(out, *at);
        buffer_format(out, ":%.*s", SLICE_ARGS(entry.value.text));
    }
    emit_close(out, '}');
}

/* AgentBox's clients take the content of a user's message for a string, so tools' results have an event of their own.
 */
static struct slice event_name(struct json line)
{
    struct json type = scan_get(line, "type");
    if (scan_string_is(type, SLICE("rate_limit_event")))
        return SLICE("rate_limit");
    if (scan_string_is(type, SLICE("user")) && scan_get(scan_get(line, "message"), "content").kind == KIND_ARRAY)
        return SLICE("tool_result");
    return type.kind == KIND_STRING ? (struct slice){ type.text.data + 1, type.text.size - 2 } : NO_SLICE;
}

bool query_translate(struct slice line, struct buffer *events)
{
    struct json json;
    scan_document(line, &json);
    struct slice name = event_name(json);
    if (!name.size)
        return false;
    bool is_message = slice_is(name, "assistant"), is_limit = slice_is(name, "rate_limit");
    buffer_format(events, "event: %.*s\ndata: {\"type\":\"%.*s\"", SLICE_ARGS(name), SLICE_ARGS(name));
    copy_members(json, is_message ? "message" : is_limit ? "rate_limit_info" : "", events);
    if (is_message)
        emit_message(json, events);
    else if (is_limit)
        emit_rate_limit(json, events);
    else if (slice_is(name, "system") && !scan_get(json, "data").kind)
        emit_raw(events, "data", json.text);
    buffer_append_text(events, "}\n\n");
    return slice_is(name, "result");
}

void query_add_error(const char *message, struct buffer *events)
{
    buffer_append_text(events, "event: error\ndata: {\"type\":\"error\"");
    emit_text(events, "message", message);
    buffer_append_text(events, "}\n\n");
}
