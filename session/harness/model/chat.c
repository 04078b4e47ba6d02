/* POST /chat/completions. A response becomes the items that the Responses API would have given, and back. */
#include "common/emit.h"
#include "common/encoding.h"
#include "session/harness/model/api.h"
#include "session/harness/model/items.h"
#include "session/harness/window.h"

enum {
    CALLS_MAX = 1024,
    CALL_ID_DIGITS = 24,
};

struct call {
    uint64_t index;
    struct buffer id, name, arguments;
};

static void emit_escaped(struct buffer *out, const char *key, const struct buffer *text)
{
    emit_open(out, key, '"');
    buffer_append(out, buffer_slice(text));
    buffer_append_byte(out, '"');
}

static void open_message(const char *role, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_text(out, "role", role);
}

static void emit_message(const char *role, struct slice content, struct buffer *out)
{
    open_message(role, out);
    emit_raw(out, "content", content);
    emit_close(out, '}');
}

static void emit_calls(struct json items, struct buffer *out)
{
    emit_open(out, "tool_calls", '[');
    SCAN_EACH (item, items) {
        if (!item_is(item.value, "function_call"))
            continue;
        emit_raw(out, NULL, SLICE("{\"type\":\"function\""));
        emit_raw(out, "id", scan_get(item.value, "call_id").text);
        emit_open(out, "function", '{');
        emit_raw(out, "name", scan_get(item.value, "name").text);
        emit_raw(out, "arguments", scan_get(item.value, "arguments").text);
        buffer_append_text(out, "}}");
    }
    emit_close(out, ']');
}

static void emit_assistant(struct json items, struct buffer *out)
{
    BUFFER_AUTO struct buffer text = { 0 }, reasoning = { 0 };
    items_append_text(items, "message", &text);
    items_append_text(items, "reasoning", &reasoning);
    open_message("assistant", out);
    emit_escaped(out, "content", &text);
    if (reasoning.size)
        emit_escaped(out, "reasoning_content", &reasoning);
    if (items_have(items, "function_call"))
        emit_calls(items, out);
    emit_close(out, '}');
}

static void emit_entry(const struct entry *entry, struct buffer *out)
{
    if (entry->kind == ENTRY_USER) {
        emit_message("user", scan_get(entry->json, "text").text, out);
    } else if (entry->kind == ENTRY_OUTPUT) {
        open_message("tool", out);
        emit_raw(out, "tool_call_id", scan_get(entry->json, "id").text);
        emit_raw(out, "content", window_output(entry));
        emit_close(out, '}');
    } else if (scan_count(scan_get(entry->json, "items"))) {
        emit_assistant(scan_get(entry->json, "items"), out);
    }
}

static void emit_tools(const struct buffer *tools, struct buffer *body)
{
    emit_open(body, "tools", '[');
    for (size_t index = 0; index < BUFFER_COUNT(tools, const struct tool *); index++) {
        emit_raw(body, NULL, SLICE("{\"type\":\"function\",\"function\":{"));
        model_emit_function(BUFFER_ITEMS(tools, const struct tool *)[index], body);
        buffer_append_text(body, "}}");
    }
    emit_close(body, ']');
}

static void emit_request(const struct model_request *request, struct buffer *body)
{
    const struct transcript *transcript = request->transcript;
    const struct harness_settings *settings = request->settings;
    emit_open(body, "messages", '[');
    open_message("system", body);
    emit_string(body, "content", request->instructions);
    emit_close(body, '}');
    if (window_has_dropped(transcript))
        emit_message("user", SLICE("\"" ENTRIES_DROPPED "\""), body);
    for (size_t index = 0; index < transcript_count(transcript); index++)
        if (!transcript_at(transcript, index)->is_dropped)
            emit_entry(transcript_at(transcript, index), body);
    emit_close(body, ']');
    if (request->tools->size)
        emit_tools(request->tools, body);
    emit_raw(body, "stream_options", SLICE("{\"include_usage\":true}"));
    emit_string_if(body, "reasoning_effort", slice_of(settings->reasoning_effort));
    /* OpenAI's reasoning models refuse the older name, which is the only one that most other services know. */
    emit_number_if(body, strstr(settings->base_url, "//api.openai.com") ? "max_completion_tokens" : "max_tokens",
                   settings->output_tokens.value);
}

/* Some services number every call 0, or none of them, so a name with another id begins a new one. */
static bool begins_another(const struct call *call, struct json fragment)
{
    BUFFER_AUTO struct buffer id = { 0 }, name = { 0 };
    append_escaped(&id, scan_get(fragment, "id"));
    append_escaped(&name, scan_get(scan_get(fragment, "function"), "name"));
    return name.size && id.size && call->id.size && !slice_equals(buffer_slice(&id), buffer_slice(&call->id));
}

/* NULL past the limit. */
static struct call *call_of(struct model_stream *stream, struct json fragment)
{
    struct call *calls = BUFFER_ITEMS(&stream->calls, struct call);
    uint64_t index = scan_number(scan_get(fragment, "index"));
    size_t count = BUFFER_COUNT(&stream->calls, struct call), after = count;
    while (after && calls[after - 1].index != index)
        after--;
    if (after && !begins_another(&calls[after - 1], fragment))
        return &calls[after - 1];
    if (count == CALLS_MAX)
        return NULL;
    BUFFER_PUSH(&stream->calls, (struct call){ index });
    return &BUFFER_ITEMS(&stream->calls, struct call)[count];
}

/* Some services repeat the id and the name in every fragment. */
static void take_fragment(struct model_stream *stream, struct json fragment)
{
    struct call *call = call_of(stream, fragment);
    struct json function = scan_get(fragment, "function");
    if (!call) {
        error_set(&stream->failure, STATUS_TOO_LARGE, "the model made more than %d calls at once", CALLS_MAX);
        return;
    }
    if (!call->id.size)
        append_escaped(&call->id, scan_get(fragment, "id"));
    if (!call->name.size)
        append_escaped(&call->name, scan_get(function, "name"));
    append_escaped(&call->arguments, scan_get(function, "arguments"));
}

static void take_reason(struct model_stream *stream, struct json reason)
{
    if (scan_string_is(reason, SLICE("length")) || scan_string_is(reason, SLICE("content_filter")))
        append_escaped(&stream->response->incomplete, reason);
    else if (scan_string_is(reason, SLICE("insufficient_system_resource")) || scan_string_is(reason, SLICE("error")))
        error_set(&stream->failure, STATUS_UNAVAILABLE, "the model's service gave up: %.*s", SLICE_ARGS(reason.text));
}

static void take_choice(struct model_stream *stream, struct json choice)
{
    struct json delta = scan_get(choice, "delta");
    struct json text = scan_get(delta, scan_get(delta, "refusal").kind == KIND_STRING ? "refusal" : "content");
    append_escaped(&stream->text, text);
    append_escaped(&stream->new_text, text);
    append_escaped(&stream->reasoning, scan_get(delta, "reasoning_content"));
    append_escaped(&stream->new_reasoning, scan_get(delta, "reasoning_content"));
    SCAN_EACH (fragment, scan_get(delta, "tool_calls"))
        take_fragment(stream, fragment.value);
    take_reason(stream, scan_get(choice, "finish_reason"));
}

static void take_usage(struct json usage, struct tally *tally)
{
    tally->input_tokens = scan_number(scan_get(usage, "prompt_tokens"));
    tally->cached_tokens = scan_number(scan_get(usage, "prompt_cache_hit_tokens"))
                               ?: scan_number(scan_get(scan_get(usage, "prompt_tokens_details"), "cached_tokens"));
    tally->output_tokens = scan_number(scan_get(usage, "completion_tokens"));
}

static void take(struct model_stream *stream, struct slice data)
{
    struct json chunk;
    stream->is_whole = slice_is(data, "[DONE]");
    scan_document(data, &chunk);
    if (scan_get(chunk, "error").kind == KIND_OBJECT)
        model_stream_fail(stream, scan_get(chunk, "error"));
    if (scan_get(chunk, "usage").kind == KIND_OBJECT)
        take_usage(scan_get(chunk, "usage"), &stream->response->usage);
    SCAN_EACH (choice, scan_get(chunk, "choices"))
        take_choice(stream, choice.value);
}

static void finish_call(struct call *call, struct buffer *items)
{
    char digits[CALL_ID_DIGITS + 1];
    random_hex(digits, CALL_ID_DIGITS);
    if (!call->id.size)
        buffer_format(&call->id, "call_%s", digits);
    emit_raw(items, NULL, SLICE("{\"type\":\"function_call\""));
    emit_escaped(items, "call_id", &call->id);
    emit_escaped(items, "name", &call->name);
    emit_escaped(items, "arguments", &call->arguments);
    emit_close(items, '}');
    buffer_fini(&call->id);
    buffer_fini(&call->name);
    buffer_fini(&call->arguments);
}

static void finish(struct model_stream *stream)
{
    struct buffer *items = &stream->response->items;
    emit_open(items, NULL, '[');
    if (stream->reasoning.size) {
        emit_raw(items, NULL,
                 SLICE("{\"type\":\"reasoning\",\"summary\":[],\"content\":[{\"type\":\"reasoning_text\""));
        emit_escaped(items, "text", &stream->reasoning);
        buffer_append_text(items, "}]}");
    }
    if (stream->text.size) {
        emit_raw(items, NULL, SLICE("{\"type\":\"message\",\"role\":\"assistant\""));
        emit_escaped(items, "content", &stream->text);
        emit_close(items, '}');
    }
    for (size_t index = 0; index < BUFFER_COUNT(&stream->calls, struct call); index++)
        finish_call(&BUFFER_ITEMS(&stream->calls, struct call)[index], items);
    emit_close(items, ']');
}

const struct model_api chat_api = { "/chat/completions", emit_request, take, finish };
