/* POST /responses. The service keeps nothing, so each request has every item of the history, unchanged. */
#include "common/emit.h"
#include "session/harness/model/api.h"
#include "session/harness/model/items.h"
#include "session/harness/window.h"

static void emit_user(struct slice text, struct buffer *out)
{
    emit_raw(out, NULL, SLICE("{\"type\":\"message\",\"role\":\"user\""));
    emit_raw(out, "content", text);
    emit_close(out, '}');
}

static void emit_entry(const struct entry *entry, struct buffer *out)
{
    if (entry->kind == ENTRY_USER) {
        emit_user(scan_get(entry->json, "text").text, out);
    } else if (entry->kind == ENTRY_OUTPUT) {
        emit_raw(out, NULL, SLICE("{\"type\":\"function_call_output\""));
        emit_raw(out, "call_id", scan_get(entry->json, "id").text);
        emit_raw(out, "output", window_output(entry));
        emit_close(out, '}');
    } else {
        SCAN_EACH (item, scan_get(entry->json, "items"))
            emit_raw(out, NULL, item.value.text);
    }
}

static void emit_tools(const struct model_request *request, struct buffer *body)
{
    emit_open(body, "tools", '[');
    if (request->has_web_search)
        emit_raw(body, NULL, SLICE("{\"type\":\"web_search\"}"));
    for (size_t index = 0; index < BUFFER_COUNT(request->tools, const struct tool *); index++) {
        /* OpenAI would otherwise make every argument a required one. */
        emit_raw(body, NULL, SLICE("{\"type\":\"function\",\"strict\":false"));
        model_emit_function(BUFFER_ITEMS(request->tools, const struct tool *)[index], body);
        emit_close(body, '}');
    }
    emit_close(body, ']');
}

static void emit_request(const struct model_request *request, struct buffer *body)
{
    const struct transcript *transcript = request->transcript;
    emit_string(body, "instructions", request->instructions);
    emit_open(body, "input", '[');
    if (window_has_dropped(transcript))
        emit_user(SLICE("\"" ENTRIES_DROPPED "\""), body);
    for (size_t index = 0; index < transcript_count(transcript); index++)
        if (!transcript_at(transcript, index)->is_dropped)
            emit_entry(transcript_at(transcript, index), body);
    emit_close(body, ']');
    emit_tools(request, body);
    emit_number_if(body, "max_output_tokens", request->settings->output_tokens.value);
    if (request->settings->reasoning_effort) {
        emit_open(body, "reasoning", '{');
        emit_text(body, "effort", request->settings->reasoning_effort);
        emit_close(body, '}');
    }
}

static void take_usage(struct json usage, struct tally *tally)
{
    tally->input_tokens = scan_number(scan_get(usage, "input_tokens"));
    tally->cached_tokens = scan_number(scan_get(scan_get(usage, "input_tokens_details"), "cached_tokens"));
    tally->output_tokens = scan_number(scan_get(usage, "output_tokens"));
}

/* Its status counts, whatever the event is called. Some services leave its output empty, having sent each item. */
static void take_response(struct model_stream *stream, struct json response)
{
    struct json status = scan_get(response, "status"), output = scan_get(response, "output");
    struct model_response *taken = stream->response;
    if (scan_string_is(status, SLICE("incomplete"))) {
        append_escaped(&taken->incomplete, scan_get(scan_get(response, "incomplete_details"), "reason"));
        buffer_append_text(&taken->incomplete, taken->incomplete.size ? "" : "incomplete");
    } else if (!scan_string_is(status, SLICE("completed"))) {
        model_stream_fail(stream, scan_get(response, "error"));
        return;
    }
    if (output.kind == KIND_ARRAY && scan_count(output))
        buffer_append(&taken->items, output.text);
    else
        buffer_format(&taken->items, "[%s]", buffer_text(&stream->done_items));
    take_usage(scan_get(response, "usage"), &taken->usage);
    stream->is_whole = true;
}

static void take(struct model_stream *stream, struct slice data)
{
    struct json event;
    scan_document(data, &event);
    if (item_is(event, "response.output_text.delta") || item_is(event, "response.refusal.delta"))
        append_escaped(&stream->new_text, scan_get(event, "delta"));
    else if (item_is(event, "response.reasoning_text.delta") || item_is(event, "response.reasoning_summary_text.delta"))
        append_escaped(&stream->new_reasoning, scan_get(event, "delta"));
    else if (item_is(event, "response.output_item.done"))
        emit_raw(&stream->done_items, NULL, scan_get(event, "item").text);
    else if (item_is(event, "response.completed") || item_is(event, "response.incomplete") ||
             item_is(event, "response.failed"))
        take_response(stream, scan_get(event, "response"));
    else if (item_is(event, "error"))
        model_stream_fail(stream, scan_get(event, "error").kind ? scan_get(event, "error") : event);
}

const struct model_api responses_api = { "/responses", emit_request, take };
