#include <ctype.h>
#include <poll.h>
#include <sched.h>
#include <strings.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/redact.h"
#include "common/sse.h"
#include "session/harness/model/api.h"
#include "session/harness/supervisor/toolbox.h"

#define PEER "the model's service"

enum {
    /* Of a stream: room for the longest output, at a few hundred bytes of framing a token. */
    STREAM_SIZE_MAX = 256 << 20,
    /* Between two events of one stream, which bounds what a hundred streams ask of the broker. */
    DELTA_GAP_MS = 50,
    FIRST_PAUSE_MS = 250,
    PAUSE_DOUBLINGS_MAX = 5,
    USER_SIZE_MAX = 64,
};

/* One reading of a response. */
struct reading {
    const struct model_request *request;
    const struct model_api *api;
    struct sse_reader events;
    struct model_stream stream;
    size_t size;
    uint64_t next_delta_ms;
    bool is_refused; /* By our own side, so asking again would not help. */
};

/* A service refuses the whole request over one schema without these two, and hosts and servers do leave them out. */
static void emit_parameters(struct slice text, struct buffer *out)
{
    struct json schema;
    scan_document(text, &schema);
    emit_raw(out, "parameters", SLICE("{\"type\":\"object\""));
    SCAN_EACH (entry, schema)
        if (!scan_string_is(entry.key, SLICE("type")))
            buffer_format(out, ",%.*s:%.*s", SLICE_ARGS(entry.key.text), SLICE_ARGS(entry.value.text));
    if (!scan_get(schema, "properties").kind)
        emit_raw(out, "properties", SLICE("{}"));
    emit_close(out, '}');
}

void model_emit_function(const struct tool *tool, struct buffer *out)
{
    emit_text(out, "name", tool->function_name);
    emit_text(out, "description", tool->description ?: "");
    emit_parameters(slice_of(tool->schema), out);
}

static bool speaks_of_context(const char *text)
{
    return strcasestr(text, "context length") || strcasestr(text, "context_length") ||
           strcasestr(text, "context window");
}

void model_stream_fail(struct model_stream *stream, struct json failure)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *code = scan_text(scan_get(failure, "code"), &arena);
    bool is_our_fault = strstr(code, "invalid") || strstr(code, "quota") || speaks_of_context(code);
    error_set(&stream->failure, is_our_fault ? STATUS_INVALID_PARAMS : STATUS_UNAVAILABLE,
              PEER " failed: %.400s (%.60s)", scan_text(scan_get(failure, "message"), &arena), code);
}

void model_stream_fini(struct model_stream *stream)
{
    struct buffer *buffers[] = { &stream->new_text, &stream->new_reasoning, &stream->done_items,
                                 &stream->text,     &stream->reasoning,     &stream->calls };
    for (size_t index = 0; index < COUNT_OF(buffers); index++)
        buffer_fini(buffers[index]);
}

void model_response_fini(struct model_response *response)
{
    buffer_fini(&response->items);
    buffer_fini(&response->incomplete);
    *response = (struct model_response){ 0 };
}

static bool pass_on(const struct model_request *request, const char *type, struct buffer *text, struct error *error)
{
    bool is_passed =
        !text->size || !request->on_event || request->on_event(request->context, type, buffer_slice(text), error);
    text->size = 0;
    return is_passed;
}

static bool pass_on_deltas(struct reading *reading, struct error *error)
{
    struct model_stream *stream = &reading->stream;
    if (!stream->is_whole &&
        (clock_left_ms(reading->next_delta_ms) || !(stream->new_text.size + stream->new_reasoning.size)))
        return true;
    bool is_passed = pass_on(reading->request, "reasoning_delta", &stream->new_reasoning, error) &&
                     pass_on(reading->request, "text_delta", &stream->new_text, error);
    /* From now, so that a slow store gets fewer and longer events and never holds the model back. */
    reading->next_delta_ms = clock_steady_ms() + DELTA_GAP_MS;
    return is_passed;
}

static bool take_bytes(void *context, struct slice bytes, struct error *error)
{
    struct reading *reading = context;
    struct model_stream *stream = &reading->stream;
    reading->size += bytes.size;
    while (!stream->is_whole && !stream->failure.status && sse_next(&reading->events, &bytes))
        reading->api->take(stream, buffer_slice(&reading->events.data));
    if (reading->events.is_too_large || reading->size > STREAM_SIZE_MAX)
        error_set(error, STATUS_TOO_LARGE, PEER " sent a response that is too large");
    else if (pass_on_deltas(reading, error))
        return !stream->is_whole && !stream->failure.status;
    reading->is_refused = true;
    return false;
}

static const char *url_of(const struct harness_settings *settings, const struct model_api *api, struct arena *arena)
{
    struct slice base = slice_of(settings->base_url);
    while (base.size && base.data[base.size - 1] == '/')
        base.size--;
    return arena_format(arena, "%.*s%s", SLICE_ARGS(base), api->path);
}

static bool send_request(struct http_client *client, struct reading *reading, struct slice body,
                         struct http_reply *reply, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const struct harness_settings *settings = reading->request->settings;
    const char *key = settings->api_key;
    const char *headers[] = { "Accept: text/event-stream",
                              key ? arena_format(&arena, "Authorization: Bearer %s", key) : NULL, NULL };
    struct http_request request = { "POST",
                                    url_of(settings, reading->api, &arena),
                                    headers,
                                    body,
                                    PEER,
                                    key,
                                    .timeout_ms = settings->request_timeout.value,
                                    .silence_ms = settings->silence_timeout.value,
                                    .retries = (unsigned)settings->retries.value,
                                    .is_repeatable = true,
                                    .on_body = take_bytes,
                                    .context = reading,
                                    .wants_ticks = true };
    /* Each token wakes this thread. In this class it waits for a core, rather than take the relay's. */
    bool yields =
        sched_getscheduler(0) == SCHED_OTHER && !sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
    bool is_sent = http_send(client, &request, reply, error);
    if (yields)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
    return is_sent;
}

/* A service may quote the request in an error that it streams. */
static void blank_key(const char *key, const struct error *said, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice text = redact_text((struct words){ &key, key && *key }, slice_of(said->text), &arena);
    error_set(error, said->status, "%.*s", SLICE_ARGS(text));
}

/* The HTTP layer repeats what fails before a stream begins; `may_repeat` is for what fails within one. */
static bool try_once(struct http_client *client, struct reading *reading, struct slice body, bool *may_repeat,
                     struct error *error)
{
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    struct model_stream *stream = &reading->stream;
    bool is_sent = send_request(client, reading, body, &reply, error);
    if (reading->api->finish)
        reading->api->finish(stream);
    if (stream->failure.status)
        blank_key(reading->request->settings->api_key, &stream->failure, error);
    else if (is_sent && !stream->is_whole)
        error_set(error, STATUS_UNAVAILABLE, PEER " ended its stream before the response was whole");
    else if (is_sent)
        return true;
    *may_repeat = (is_sent || reading->size) && !reading->is_refused &&
                  (error->status == STATUS_UNAVAILABLE || error->status == STATUS_TIMED_OUT);
    stream->response->is_bad_key = reply.status == 401;
    stream->response->is_too_long =
        reply.status == 413 || (error->status == STATUS_INVALID_PARAMS && speaks_of_context(error->text));
    return false;
}

static bool pause_before_retry(struct http_client *client, const struct model_request *request, uint64_t tries_before,
                               struct error *error)
{
    BUFFER_AUTO struct buffer cause = { 0 };
    int pause_ms = FIRST_PAUSE_MS << lesser(tries_before, PAUSE_DOUBLINGS_MAX);
    emit_quoted(&cause, slice_of(error->text));
    if (request->on_event &&
        !request->on_event(request->context, "retry", (struct slice){ cause.data + 1, cause.size - 2 }, error))
        return false;
    return poll(&(struct pollfd){ client->cancelled, POLLIN, 0 }, 1, pause_ms) <= 0 ||
           fail(error, STATUS_INTERRUPTED, "the call to " PEER " was cancelled");
}

/* Whether the text starts with the escape of a surrogate whose second digit is one of `digits`. */
static bool starts_with_surrogate(const char *text, const char *digits)
{
    return strncasecmp(text, "\\ud", 3) == 0 && text[3] && strchr(digits, tolower((unsigned char)text[3]));
}

/* Services refuse half of a pair, which printing a binary file can leave in a history for good. */
static void replace_lone_surrogates(struct buffer *body)
{
    const size_t escape_size = strlen("\\ud800");
    for (char *at = (char *)buffer_text(body); (at = strchr(at, '\\')); at += 2)
        if (starts_with_surrogate(at, "89ab") && starts_with_surrogate(at + escape_size, "cdef"))
            at += escape_size;
        else if (starts_with_surrogate(at, "89abcdef"))
            memcpy(at + 2, (const char[]){ 'f', 'f', 'f', 'd' }, escape_size - 2);
}

static void emit_body(const struct model_request *request, const struct model_api *api, struct buffer *body)
{
    emit_open(body, NULL, '{');
    emit_text(body, "model", request->settings->model);
    emit_boolean(body, "stream", true);
    emit_open(body, "user", '"');
    struct slice agent = slice_head(slice_of(request->transcript->conversation->agent), USER_SIZE_MAX);
    for (size_t index = 0; index < agent.size; index++)
        buffer_append_bytes(body, isalnum((unsigned char)agent.data[index]) ? &agent.data[index] : "-", 1);
    buffer_append_byte(body, '"');
    api->emit_request(request, body);
    emit_close(body, '}');
    replace_lone_surrogates(body);
}

bool model_ask(struct http_client *client, const struct model_request *request, struct model_response *response,
               struct error *error)
{
    const struct model_api *api = strcasecmp(request->settings->api, "chat") == 0 ? &chat_api : &responses_api;
    BUFFER_AUTO struct buffer body = { 0 };
    emit_body(request, api, &body);
    for (uint64_t tries_before = 0;; tries_before++) {
        struct reading reading = { request, api, .stream.response = response };
        bool may_repeat = false;
        model_response_fini(response);
        bool is_whole = try_once(client, &reading, buffer_slice(&body), &may_repeat, error);
        sse_fini(&reading.events);
        model_stream_fini(&reading.stream);
        if (is_whole || !may_repeat || tries_before == request->settings->retries.value ||
            !pause_before_retry(client, request, tries_before, error))
            return is_whole;
    }
}
