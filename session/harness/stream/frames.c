#include "session/harness/stream/frames.h"

#include <inttypes.h>

#include "common/emit.h"
#include "session/harness/supervisor/supervisor.h"

/* A cause may quote the model's service or name a path, so it stays in the run's state.json. The last is for any. */
static const struct failure {
    const char *reason, *code, *message;
} failures[] = {
    { "missing_key", "missing_deepseek_api_key", "The harness has no key for its model: set DEEPSEEK_API_KEY." },
    { "bad_key", "deepseek_http_error", "The model's service refused the harness's key." },
    { "model_error", "deepseek_http_error", "The model's service failed, or did not finish its answer." },
    { "incomplete", "missing_deepseek_stream", "The model was stopped before it had finished." },
    { "capsule_failed", "dynamic_worker_http_error", "The capsule failed." },
    { "max_rounds", "harness_error", "The run has reached its limit of rounds." },
    { "max_cost", "harness_error", "The run has reached its limit of cost." },
    { "context_full", "harness_error", "The request does not fit in the model's context." },
    { NULL, "harness_error", "The run failed." },
};

static struct buffer *open_frame(struct frames *frames, const char *type)
{
    frames->frame.size = 0;
    emit_open(&frames->frame, NULL, '{');
    emit_text(&frames->frame, "type", type);
    return &frames->frame;
}

static void send_frame(struct frames *frames)
{
    const struct stream_request *request = frames->request;
    if (++frames->count <= request->frames_seen)
        return;
    if (request->is_resumable)
        buffer_format(&frames->out, "id: %s:%" PRIu64 "\n", request->conversation_id, frames->count);
    buffer_format(&frames->out, "data: %s}\n\n", buffer_text(&frames->frame));
}

/* Each of Sandbank's ids is the run's, after a prefix. */
static void emit_id(struct frames *frames, const char *key, const char *prefix)
{
    emit_open(&frames->frame, key, '"');
    buffer_format(&frames->frame, "%s%s\"", prefix, frames->run_id ?: "");
}

static void send_label(struct frames *frames, struct slice label, struct slice detail)
{
    struct buffer *frame = open_frame(frames, "harness.event");
    emit_id(frames, "harnessId", "dbnative_");
    emit_string(frame, "label", label);
    emit_string_if(frame, "detail", detail);
    send_frame(frames);
}

static void send_text(struct frames *frames, const char *text)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct buffer *frame = open_frame(frames, "text.delta");
    emit_id(frames, "messageId", "msg_");
    emit_text(frame, "text", frames->needs_break ? arena_format(&arena, "\n\n%s", text) : text);
    send_frame(frames);
    frames->has_text = true;
    frames->needs_break = false;
}

static const char *echoed_id(struct frames *frames, const char *key, const char *fallback)
{
    const char *id = scan_text(scan_get(scan_get(frames->request->body, key), "id"), &frames->arena);
    return *id ? id : fallback;
}

static void take_input(struct frames *frames, struct json event)
{
    if (frames->run_id)
        return;
    frames->run_id = scan_text(scan_get(event, "runId"), &frames->arena);
    struct buffer *frame = open_frame(frames, "harness.started");
    emit_id(frames, "harnessId", "dbnative_");
    buffer_append_text(frame, ",\"title\":\"Shoal harness\",\"provider\":\"custom\"");
    send_frame(frames);
    emit_open(open_frame(frames, "message.created"), "message", '{');
    emit_id(frames, "id", "msg_");
    buffer_append_text(frame, ",\"role\":\"assistant\",\"content\":\"\"");
    emit_text(frame, "modelId", echoed_id(frames, "model", "codex"));
    emit_text(frame, "uiVariantId", echoed_id(frames, "uiVariant", "terminal"));
    emit_raw(frame, "createdAt", scan_get(event, "timestamp").text);
    buffer_append_text(frame, ",\"metadata\":{\"provider\":\"sandbank-db-native\"");
    emit_id(frames, "runId", "");
    buffer_append_text(frame, ",\"workspace\":\"" RUNS_WORKSPACE "\"}}");
    send_frame(frames);
}

static void take_start(struct frames *frames, struct json event)
{
    frames->model = scan_text(scan_get(event, "model"), &frames->arena);
}

static void emit_run(struct frames *frames, const char *key)
{
    emit_open(&frames->frame, key, '{');
    emit_text(&frames->frame, "model", frames->model);
    emit_id(frames, "runId", "");
    emit_text(&frames->frame, "supervisor", frames->request->agent);
}

/* The whole model loop is one use of a tool, which has this name whatever the model. */
static struct buffer *open_model_frame(struct frames *frames, const char *type)
{
    struct buffer *frame = open_frame(frames, type);
    emit_id(frames, "toolCallId", "tool_");
    emit_text(frame, "name", "deepseek_v4_pro");
    return frame;
}

static void send_model_use(struct frames *frames)
{
    struct buffer *frame = open_model_frame(frames, "tool.use");
    emit_run(frames, "input");
    buffer_append_text(frame, ",\"workspace\":\"" RUNS_WORKSPACE "\",\"allowedOps\":[\"tool.use\"]}");
    send_frame(frames);
    frames->has_model = true;
}

static void take_supervisor(struct frames *frames, struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice label = scan_string(scan_get(event, "label"), &arena);
    bool is_prelude = slice_lists(SLICE("run.started checkpoint.created memory.recalled " MODEL_STARTED), ' ', label);
    frames->is_supervised = true;
    /* A run that is resumed begins again, and one that has failed is reported at its end. */
    if ((is_prelude && frames->has_model) || slice_is(label, "run.failed"))
        return;
    if (slice_is(label, "checkpoint.created"))
        frames->checkpoint = scan_text(scan_get(event, "detail"), &frames->arena);
    if (slice_is(label, MODEL_STARTED))
        send_model_use(frames);
    else
        send_label(frames, label, scan_string(scan_get(event, "detail"), &arena));
}

static struct buffer *open_tool_frame(struct frames *frames, const char *type, struct json event)
{
    struct buffer *frame = open_frame(frames, type);
    emit_raw(frame, "toolCallId", scan_get(event, "id").text);
    emit_raw(frame, "name", scan_get(event, "tool").text);
    return frame;
}

static void take_call(struct frames *frames, struct json event)
{
    emit_raw(open_tool_frame(frames, "tool.use", event), "input", scan_get(event, "input").text);
    send_frame(frames);
}

static void take_result(struct frames *frames, struct json event)
{
    struct buffer *frame = open_tool_frame(frames, "tool.result", event);
    bool has_failed = scan_is_true(scan_get(event, "isError"));
    emit_text(frame, "status", has_failed ? "failed" : "completed");
    emit_open(frame, "result", '{');
    emit_number(frame, "status", has_failed ? 500 : 200);
    emit_raw(frame, "body", scan_get(event, "text").text);
    emit_close(frame, '}');
    send_frame(frames);
}

static void take_question(struct frames *frames, struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    send_label(frames, SLICE("question.asked"), scan_string(scan_get(event, "text"), &arena));
}

static void take_retry(struct frames *frames, struct json event)
{
    send_label(frames, SLICE("model.retried"), NO_SLICE);
}

static void take_usage(struct frames *frames, struct json event)
{
    frames->needs_break = frames->has_text;
}

static void open_done(struct frames *frames, const char *status)
{
    open_frame(frames, "run.done");
    emit_id(frames, "messageId", "msg_");
    emit_text(&frames->frame, "status", status);
    frames->is_done = true;
}

static void send_failure(struct frames *frames, struct json reason)
{
    const struct failure *failure = failures;
    while (failure->reason && !scan_string_is(reason, slice_of(failure->reason)))
        failure++;
    if (frames->is_supervised)
        send_label(frames, SLICE("run.failed"), slice_of(failure->message));
    struct buffer *frame = open_frame(frames, "error");
    emit_text(frame, "code", failure->code);
    emit_text(frame, "message", failure->message);
    send_frame(frames);
    frames->needs_break = frames->has_text;
    send_text(frames, failure->message);
    open_done(frames, "failed");
    buffer_format(frame, ",\"metadata\":{\"runId\":\"%s\",\"code\":\"%s\"}", frames->run_id ?: "", failure->code);
    send_frame(frames);
}

static void take_end(struct frames *frames, struct json event)
{
    if (!scan_string_is(scan_get(event, "status"), SLICE("completed"))) {
        send_failure(frames, scan_get(event, "reason"));
        return;
    }
    struct buffer *frame = open_model_frame(frames, "tool.result");
    emit_text(frame, "status", "completed");
    emit_run(frames, "result");
    emit_string_if(frame, "checkpoint", slice_of(frames->checkpoint));
    buffer_append_text(frame, ",\"workspace\":\"" RUNS_WORKSPACE "\"}");
    send_frame(frames);
    open_done(frames, "completed");
    emit_run(frames, "metadata");
    emit_close(frame, '}');
    send_frame(frames);
}

/* An answer with no words gets some, before the labels that follow an answer. */
static bool follows_answer(struct json event)
{
    ARENA_AUTO struct arena arena = { 0 };
    return slice_lists(SLICE("memory.pinned memory.session run.completed"), ' ',
                       scan_string(scan_get(event, "label"), &arena));
}

void frames_take(struct frames *frames, struct json event)
{
    static const struct {
        const char *type;
        void (*take)(struct frames *frames, struct json event);
    } rows[] = {
        { "input", take_input },       { "started", take_start }, { "supervisor", take_supervisor },
        { "tool_call", take_call },    { "retry", take_retry },   { "tool_result", take_result },
        { "question", take_question }, { "usage", take_usage },   { "ended", take_end },
        { "resumed", take_start },
    };
    BUFFER_AUTO struct buffer text = { 0 };
    if (frames->is_done)
        return;
    saying_take(&frames->saying, event, &text);
    if (text.size || (!frames->has_text && follows_answer(event)))
        send_text(frames, text.size ? buffer_text(&text) : "The model gave an empty answer.");
    for (size_t index = 0; index < COUNT_OF(rows); index++)
        if (scan_string_is(scan_get(event, "type"), slice_of(rows[index].type)))
            rows[index].take(frames, event);
}

void frames_break_off(struct frames *frames)
{
    /* These are no frames of the run, so a client that may resume is only cut off. */
    if (!frames->request->is_resumable)
        send_failure(frames, (struct json){ 0 });
    frames->is_done = true;
}

void frames_fini(struct frames *frames)
{
    buffer_fini(&frames->out);
    buffer_fini(&frames->frame);
    saying_fini(&frames->saying);
    arena_fini(&frames->arena);
}
