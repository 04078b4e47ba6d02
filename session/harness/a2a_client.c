#include "session/harness/a2a_client.h"

#include <strings.h>

#include "common/actor_http.h"
#include "common/emit.h"
#include "common/redact.h"
#include "common/rpc.h"
#include "session/a2a/forms.h"

#define CARD_PATH "/.well-known/agent-card.json"
#define JSON_RPC "JSONRPC"

enum {
    CARD_TIMEOUT_MS = 30000,
    /* An agent that answers with a message rather than a task is silent until it has. */
    SEND_SILENCE_MS = 10 * 60 * 1000,
    REPLY_SIZE_MAX = 16 << 20,
    ANSWER_DEPTH_MAX = 128,
};

struct line {
    struct actor_job *job;
    struct json endpoint;
    const char *token;
    struct http_client client;
    struct http_reply reply;
};

#define LINE_AUTO __attribute__((cleanup(line_close)))

static struct line line_open(struct actor_job *job)
{
    return (struct line){ job,
                          scan_get(job->params, "endpoint"),
                          scan_text(scan_get(job->params, "token"), &job->arena),
                          { job->cancelled } };
}

static void line_close(struct line *line)
{
    http_reply_fini(&line->reply);
    http_client_fini(&line->client);
}

static struct words secrets_of(struct line *line)
{
    return (struct words){ &line->token, *line->token ? 1 : 0 };
}

static const char *without_slash(const char *url, struct arena *arena)
{
    size_t size = strlen(url);
    return arena_text(arena, (struct slice){ url, size - (size && url[size - 1] == '/') });
}

/* STATUS_UNAVAILABLE is for whatever another try may get past. */
static bool exchange(struct line *line, struct http_request request)
{
    struct actor_job *job = line->job;
    const char *authorization = arena_format(&job->arena, "Authorization: Bearer %s", line->token);
    request.headers = (const char *const[]){ "A2A-Version: " A2A_VERSION, *line->token ? authorization : NULL, NULL };
    request.peer = "the remote agent";
    request.secret = *line->token ? line->token : NULL;
    request.size_max = REPLY_SIZE_MAX;
    if (http_send(&line->client, &request, &line->reply, &job->error))
        return true;
    long status = line->reply.status;
    if (job->error.status != STATUS_TOO_LARGE && job->error.status != STATUS_INVALID_PARAMS &&
        (status < 300 || status == 408 || status == 429 || status >= 500))
        job->error.status = STATUS_UNAVAILABLE;
    return false;
}

static bool take_rpc_result(struct line *line, struct json *result)
{
    struct actor_job *job = line->job;
    struct json error = scan_get(line->reply.json, "error");
    struct slice code = scan_get(error, "code").text, text = scan_string(scan_get(error, "message"), &job->arena);
    *result = scan_get(line->reply.json, "result");
    if (error.kind != KIND_OBJECT)
        return true;
    return fail(&job->error, slice_is(code, "-32001") ? STATUS_NOT_FOUND : STATUS_FAILED,
                "the remote agent gave error %.*s: %.*s", SLICE_ARGS(slice_head(code, 16)),
                SLICE_ARGS(redact_text(secrets_of(line), text, &job->arena)));
}

/* `params` is an open object. Under HTTP+JSON it is the body of a POST, and `path` says the rest. */
static bool call(struct line *line, const char *method, const char *path, struct buffer *params, struct json *result)
{
    struct arena *arena = &line->job->arena;
    BUFFER_AUTO struct buffer envelope = { 0 };
    struct slice tenant = scan_string(scan_get(line->endpoint, "tenant"), arena);
    struct http_request request = { "POST", scan_text(scan_get(line->endpoint, "url"), arena) };
    request.silence_ms = strcmp(method, "SendMessage") == 0 ? SEND_SILENCE_MS : 0;
    emit_string_if(params, "tenant", tenant);
    emit_close(params, '}');
    if (scan_string_is(scan_get(line->endpoint, "binding"), SLICE(JSON_RPC))) {
        rpc_open_request(&envelope, 1, method, buffer_slice(params));
        emit_close(&envelope, '}');
        request.body = buffer_slice(&envelope);
        return exchange(line, request) && take_rpc_result(line, result);
    }
    bool reads = strcmp(method, "GetTask") == 0;
    request.verb = reads ? "GET" : "POST";
    request.body = reads ? NO_SLICE : buffer_slice(params);
    request.url = arena_format(arena, "%s%s%s%s", without_slash(request.url, arena), tenant.size ? "/" : "",
                               http_escape(tenant, arena), path);
    bool has_answered = exchange(line, request);
    *result = line->reply.json;
    return has_answered;
}

static bool call_on_task(struct line *line, const char *method, const char *suffix, struct json *task)
{
    struct arena *arena = &line->job->arena;
    BUFFER_AUTO struct buffer params = { 0 };
    struct slice id = scan_string(scan_get(line->job->params, "taskId"), arena);
    emit_open(&params, NULL, '{');
    emit_string(&params, "id", id);
    return call(line, method, arena_format(arena, "/tasks/%s%s", http_escape(id, arena), suffix), &params, task);
}

static enum a2a_phase phase_of(struct json task)
{
    return a2a_phase_of(scan_get(scan_get(task, "status"), "state"));
}

static void add_parts(struct json holder, struct buffer *parts)
{
    SCAN_EACH (part, scan_get(holder, "parts"))
        emit_raw(parts, NULL, part.value.text);
}

/* The chunks of one artifact are pieces of one text, so nothing goes between them. */
static void add_artifact(struct json artifact, struct buffer *parts)
{
    bool follows_text = false;
    SCAN_EACH (part, scan_get(artifact, "parts")) {
        struct json text = scan_get(part.value, "text");
        if (text.kind != KIND_STRING) {
            emit_raw(parts, NULL, part.value.text);
        } else if (follows_text) {
            parts->size -= strlen("\"}");
            buffer_format(parts, "%.*s}", SLICE_ARGS(slice_after(text.text, 1)));
        } else {
            emit_key(parts, NULL);
            buffer_format(parts, "{\"text\":%.*s}", SLICE_ARGS(text.text));
        }
        follows_text = text.kind == KIND_STRING;
    }
}

/* A result is in the artifacts; a question, or the reason for a failure, is in the status. */
static void gather_parts(struct json task, struct buffer *parts)
{
    size_t empty_size = parts->size;
    if (phase_of(task) == A2A_COMPLETED)
        SCAN_EACH (artifact, scan_get(task, "artifacts"))
            add_artifact(artifact.value, parts);
    if (parts->size == empty_size)
        add_parts(scan_get(scan_get(task, "status"), "message"), parts);
}

/* One of the two is given. */
static bool report(struct line *line, struct json task, struct json message)
{
    struct actor_job *job = line->job;
    BUFFER_AUTO struct buffer parts = { 0 }, payload = { 0 };
    bool is_task = task.kind == KIND_OBJECT;
    struct slice task_id = scan_string(scan_get(task, "id"), &job->arena);
    if (is_task ? !task_id.size : scan_get(message, "parts").kind != KIND_ARRAY)
        return fail(&job->error, STATUS_FAILED, "the remote agent's reply is neither a task nor a message");
    enum a2a_phase phase = !is_task ? A2A_COMPLETED : phase_of(task) == A2A_PHASE_COUNT ? A2A_WORKING : phase_of(task);
    emit_open(&parts, NULL, '[');
    if (a2a_is_at_rest(phase))
        is_task ? gather_parts(task, &parts) : add_parts(message, &parts);
    emit_close(&parts, ']');
    a2a_emit_payload((struct json){ buffer_slice(&parts), KIND_ARRAY }, &payload);
    struct scanner scanner = scan_begin(buffer_slice(&payload), ANSWER_DEPTH_MAX);
    if (!scan_value(&scanner, &(struct json){ 0 }))
        return fail(&job->error, STATUS_TOO_LARGE, "the answer is nested more than %d levels deep", ANSWER_DEPTH_MAX);
    emit_text(&job->result, "state", a2a_phase_name(phase));
    emit_string_if(&job->result, "taskId", task_id);
    emit_string_if(&job->result, "contextId",
                   scan_string(scan_get(is_task ? task : message, "contextId"), &job->arena));
    emit_raw(&job->result, "payload", redact_json(secrets_of(line), buffer_slice(&payload), &job->arena));
    return true;
}

/* A message to a task waits for its effect: an early reply could show the task as it was, still awaiting input. */
static bool send_message(struct line *line, bool continues)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json given = line->job->params, result;
    struct slice message = scan_get(given, "message").text;
    emit_open(&params, NULL, '{');
    emit_raw(&params, "message", slice_head(message, message.size - 1));
    if (scan_get(given, "contextId").kind)
        emit_raw(&params, "contextId", scan_get(given, "contextId").text);
    if (continues)
        emit_raw(&params, "taskId", scan_get(given, "taskId").text);
    emit_close(&params, '}');
    emit_open(&params, "configuration", '{');
    emit_boolean(&params, "returnImmediately", !continues);
    emit_close(&params, '}');
    return call(line, "SendMessage", "/message:send", &params, &result) &&
           report(line, scan_get(result, "task"), scan_get(result, "message"));
}

static bool has_message(struct json task, struct json message)
{
    SCAN_EACH (entry, scan_get(task, "history"))
        if (slice_equals(scan_get(entry.value, "messageId").text, scan_get(message, "messageId").text))
            return true;
    return false;
}

/* With a message and a task, the task awaited input when it was last seen, and an earlier try may have reached it. */
static bool run_step(struct actor_job *job)
{
    LINE_AUTO struct line line = line_open(job);
    struct json message = scan_get(job->params, "message"), task;
    if (!scan_get(job->params, "taskId").kind)
        return send_message(&line, false);
    if (!call_on_task(&line, "GetTask", "", &task))
        return message.kind && job->error.status == STATUS_NOT_FOUND && send_message(&line, false);
    if (!message.kind || has_message(task, message) || !a2a_is_at_rest(phase_of(task)))
        return report(&line, task, (struct json){ 0 });
    return send_message(&line, !a2a_is_final(phase_of(task)));
}

static bool run_cancel(struct actor_job *job)
{
    LINE_AUTO struct line line = line_open(job);
    struct json task;
    return call_on_task(&line, "CancelTask", ":cancel", &task);
}

static bool is_secure(const char *url)
{
    return strncasecmp(url, "https://", strlen("https://")) == 0;
}

static bool is_web_url(const char *url)
{
    return is_secure(url) || strncasecmp(url, "http://", strlen("http://")) == 0;
}

/* The card lists them in the order that the agent prefers. */
static bool choose_interface(struct actor_job *job, struct json card, const char *card_url, struct buffer *out)
{
    SCAN_EACH (entry, scan_get(card, "supportedInterfaces")) {
        const char *url = scan_text(scan_get(entry.value, "url"), &job->arena);
        const char *binding = scan_text(scan_get(entry.value, "protocolBinding"), &job->arena);
        const char *version = scan_text(scan_get(entry.value, "protocolVersion"), &job->arena);
        if (strncmp(version, "1.", 2) != 0 || !slice_lists(SLICE(JSON_RPC " HTTP+JSON"), ' ', slice_of(binding)) ||
            !(is_secure(card_url) ? is_secure(url) : is_web_url(url)))
            continue;
        emit_text(out, "url", url);
        emit_text(out, "binding", binding);
        emit_string_if(out, "tenant", scan_string(scan_get(entry.value, "tenant"), &job->arena));
        return true;
    }
    return fail(&job->error, STATUS_UNSUPPORTED,
                "the agent card has no JSONRPC or HTTP+JSON interface for A2A " A2A_VERSION "%s",
                is_secure(card_url) ? " over https" : "");
}

static bool run_add(struct actor_job *job)
{
    LINE_AUTO struct line line = line_open(job);
    BUFFER_AUTO struct buffer params = { 0 };
    const char *url = without_slash(scan_text(scan_get(job->params, "url"), &job->arena), &job->arena);
    if (!is_web_url(url))
        return fail(&job->error, STATUS_INVALID_PARAMS, "url must start with http:// or https://");
    const char *extension = strrchr(url, '.');
    if (!extension || strcmp(extension, ".json") != 0)
        url = arena_format(&job->arena, "%s" CARD_PATH, url);
    if (!exchange(&line, (struct http_request){ "GET", url, .timeout_ms = CARD_TIMEOUT_MS })) {
        /* The remote agent's 401 is not the broker's. */
        job->error.status = job->error.status == STATUS_UNAVAILABLE ? STATUS_UNAVAILABLE : STATUS_FAILED;
        return fail_within(&job->error, "reading the agent card");
    }
    if (!choose_interface(job, line.reply.json, url, &job->result))
        return false;
    buffer_append(&params, slice_head(job->params.text, job->params.text.size - 1));
    emit_raw(&params, "endpoint", buffer_slice(&job->result));
    buffer_append_text(&params, "}}");
    emit_string(&job->result, "title", scan_string(scan_get(line.reply.json, "name"), &job->arena));
    emit_string(&job->result, "description", scan_string(scan_get(line.reply.json, "description"), &job->arena));
    return actor_call(job, "actor.a2aJoin", buffer_slice(&params));
}

const struct actor_method a2a_client_jobs[] = {
    { "a2a.addRemote", run_add },
    { "a2a.stepRemote", run_step },
    { "a2a.cancelRemote", run_cancel },
    { 0 },
};
