/* A2A's JSON-RPC and HTTP+JSON bindings, as a door onto the a2a methods. */
#include "broker/doors/exchange.h"
#include "common/emit.h"
#include "session/a2a/forms.h"

#define AGENT "/a2a/{session}/{agent}"
#define REST_TYPE "application/a2a+json"

enum {
    /* Past a task's own timeout, which ends every wait. */
    SEND_WAIT_MS = INT32_MAX,
    UPDATES_WAIT_MS = 60000,
};

struct fault {
    enum status status;
    int code;
    unsigned http_status;
    const char *grpc_status, *reason;
};

/* The last is for any other status. */
static const struct fault faults[] = {
    { STATUS_NOT_FOUND, -32001, 404, "NOT_FOUND", "TASK_NOT_FOUND" },
    { STATUS_WRONG_STATE, -32002, 400, "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE" },
    { STATUS_UNSUPPORTED, -32004, 400, "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION" },
    { STATUS_PARSE_ERROR, -32700, 400, "INVALID_ARGUMENT" },
    { STATUS_INVALID_REQUEST, -32600, 400, "INVALID_ARGUMENT" },
    { STATUS_TOO_LARGE, -32600, 413, "INVALID_ARGUMENT" },
    { STATUS_UNKNOWN_METHOD, -32601, 404, "UNIMPLEMENTED" },
    { STATUS_INVALID_PARAMS, -32602, 400, "INVALID_ARGUMENT", "INVALID_PARAMS" },
    { STATUS_UNAUTHORIZED, -32000, 401, "UNAUTHENTICATED" },
    { STATUS_FORBIDDEN, -32000, 403, "PERMISSION_DENIED" },
    { STATUS_RATE_LIMITED, -32000, 429, "RESOURCE_EXHAUSTED" },
    { STATUS_UNKNOWN_RECIPIENT, -32000, 404, "NOT_FOUND" },
    { STATUS_FAILED, -32603, 503, "UNAVAILABLE" },
};
static const struct fault no_push = { 0, -32003, 400, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED" };
static const struct fault no_version = { 0, -32009, 400, "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED" };

struct operation {
    const char *name, *method;
    enum {
        GIVES_RESULT,
        GIVES_TASK,
        GIVES_WRAPPED_TASK,
        GIVES_STREAM
    } form;
};

static const struct operation operations[] = {
    { "SendMessage", "a2a.sendMessage", GIVES_WRAPPED_TASK },
    { "SendStreamingMessage", "a2a.sendMessage", GIVES_STREAM },
    { "GetTask", "a2a.getTask", GIVES_TASK },
    { "ListTasks", "a2a.listTasks", GIVES_RESULT },
    { "CancelTask", "a2a.cancelTask", GIVES_TASK },
    { "SubscribeToTask", "a2a.subscribe", GIVES_STREAM },
};

struct visit {
    const struct operation *operation;
    struct slice rpc_id;  /* JSON. Absent under HTTP+JSON. */
    struct slice task_id; /* JSON, once a stream is open. */
};

static struct visit *visit_of(const struct connection *connection)
{
    return connection->exchange->state;
}

/* The value is the whole body under HTTP+JSON, and the member `key` of a reply under JSON-RPC. */
static void send_value(struct connection *connection, unsigned status, const char *key, struct slice value)
{
    const struct visit *visit = visit_of(connection);
    BUFFER_AUTO struct buffer body = { 0 };
    bool is_error = strcmp(key, "error") == 0, is_wrapped = visit->rpc_id.data || is_error;
    if (visit->rpc_id.data)
        buffer_format(&body, "{\"jsonrpc\":\"2.0\",\"id\":%.*s", SLICE_ARGS(visit->rpc_id));
    else if (is_error)
        emit_open(&body, NULL, '{');
    emit_raw(&body, is_wrapped ? key : NULL, value);
    buffer_append_text(&body, is_wrapped ? "}" : "");
    if (visit->task_id.data)
        exchange_write_event(connection, is_error ? SLICE("error") : NO_SLICE, NO_SLICE, buffer_slice(&body));
    else
        exchange_respond(connection, status, visit->rpc_id.data ? JSON_TYPE : REST_TYPE, buffer_slice(&body));
}

static bool refuse_as(struct connection *connection, const struct fault *fault, const char *text)
{
    const struct visit *visit = visit_of(connection);
    BUFFER_AUTO struct buffer error = { 0 };
    bool is_rpc = visit->rpc_id.data;
    buffer_format(&error, "{\"code\":%d", is_rpc ? fault->code : (int)fault->http_status);
    if (!is_rpc)
        emit_text(&error, "status", fault->grpc_status);
    emit_text(&error, "message", text);
    if (fault->reason)
        buffer_format(&error,
                      ",\"%s\":[{\"@type\":\"type.googleapis.com/google.rpc.ErrorInfo\",\"reason\":\"%s\","
                      "\"domain\":\"a2a-protocol.org\"}]",
                      is_rpc ? "data" : "details", fault->reason);
    emit_close(&error, '}');
    if (fault->http_status == 401)
        exchange_add_header(connection, "WWW-Authenticate", SLICE("Bearer realm=\"shoal\""));
    /* Under JSON-RPC, only what keeps a caller out or is worth another try has a status of its own. */
    bool has_status = !is_rpc || fault->code == -32000 || fault->code == -32603;
    send_value(connection, has_status ? fault->http_status : 200, "error", buffer_slice(&error));
    if (visit->task_id.data)
        exchange_end_stream(connection);
    return false;
}

static bool refuse(struct connection *connection, enum status status, const char *text)
{
    const struct fault *fault = faults;
    while (fault->status != status && fault->status != STATUS_FAILED)
        fault++;
    return refuse_as(connection, fault, text);
}

static void open_params(struct connection *connection, struct buffer *params)
{
    emit_open(params, NULL, '{');
    emit_string(params, "name", exchange_segment(connection, "agent"));
}

static exchange_step relay_updates;

static void ask_for_updates(struct connection *connection, struct json result)
{
    BUFFER_AUTO struct buffer params = { 0 };
    open_params(connection, &params);
    emit_raw(&params, "id", visit_of(connection)->task_id);
    emit_raw(&params, "after", scan_get(result, "cursor").text);
    emit_number(&params, "wait", UPDATES_WAIT_MS);
    exchange_call(connection, "a2a.updates", &params, relay_updates);
}

static void relay_updates(struct connection *connection, const struct answer *answer)
{
    if (answer->error) {
        refuse(connection, answer->error->status, answer->error->text);
        return;
    }
    SCAN_EACH (entry, scan_get(answer->result, "updates"))
        send_value(connection, 200, "result", entry.value.text);
    if (scan_is_true(scan_get(answer->result, "ended")))
        exchange_end_stream(connection);
    else
        ask_for_updates(connection, answer->result);
}

static void open_stream(struct connection *connection, struct json result, struct slice first_event)
{
    struct visit *visit = visit_of(connection);
    struct json task = scan_get(result, "task");
    visit->task_id = slice_of(arena_text(&connection->exchange->arena, scan_get(task, "id").text));
    exchange_open_stream(connection, EVENTS_TYPE);
    send_value(connection, 200, "result", first_event);
    /* A sender has to act on a task that awaits input, while a subscriber may be waiting for someone else to. */
    if (strcmp(visit->operation->method, "a2a.sendMessage") == 0 &&
        a2a_is_at_rest(a2a_phase_of(scan_get(scan_get(task, "status"), "state"))))
        exchange_end_stream(connection);
    else
        ask_for_updates(connection, result);
}

static void take_answer(struct connection *connection, const struct answer *answer)
{
    const struct operation *operation = visit_of(connection)->operation;
    BUFFER_AUTO struct buffer wrapped = { 0 };
    struct slice task = scan_get(answer->result, "task").text;
    emit_open(&wrapped, NULL, '{');
    emit_raw(&wrapped, "task", task);
    emit_close(&wrapped, '}');
    if (answer->error)
        refuse(connection, answer->error->status, answer->error->text);
    else if (operation->form == GIVES_STREAM)
        open_stream(connection, answer->result, buffer_slice(&wrapped));
    else if (operation->form == GIVES_RESULT)
        send_value(connection, 200, "result", answer->result.text);
    else
        send_value(connection, 200, "result", operation->form == GIVES_TASK ? task : buffer_slice(&wrapped));
}

static bool admit(struct connection *connection, struct slice rpc_id, struct error *error)
{
    struct exchange *exchange = connection->exchange;
    struct visit *visit = exchange->state = arena_zeroed(&exchange->arena, sizeof *visit);
    visit->rpc_id = rpc_id.data ? slice_of(arena_text(&exchange->arena, rpc_id)) : NO_SLICE;
    exchange->claim = (struct claim){ exchange->claim.token, exchange_segment(connection, "session"), .protocol = 2,
                                      .published = exchange_segment(connection, "agent") };
    exchange->claim.tenant = label_take_tenant(&exchange->claim.session_id);
    return auth_admit(&connection->peer, &exchange->claim, error);
}

/* A missing version would mean 0.3, none of whose methods and paths are these, so it is taken for a slip. */
static bool check_version(struct connection *connection)
{
    struct slice version = exchange_header(connection, "a2a-version:");
    version = version.size ? version : exchange_query(connection, "A2A-Version=");
    return !version.size || slice_is(version, A2A_VERSION) || slice_starts_with(version, SLICE(A2A_VERSION ".")) ||
           refuse_as(connection, &no_version, "only version " A2A_VERSION " of A2A is served");
}

static bool admit_caller(struct connection *connection, struct slice rpc_id)
{
    struct error error = { STATUS_UNAUTHORIZED };
    if (admit(connection, rpc_id, &error) && connection->peer.credential != CREDENTIAL_VISITOR)
        return check_version(connection);
    bool is_stranger = error.status == STATUS_UNAUTHORIZED;
    return refuse(connection, error.status,
                  is_stranger ? "this takes Authorization: Bearer, with the published agent's token" : error.text);
}

static void operate(struct connection *connection, struct json name, struct json request)
{
    struct visit *visit = visit_of(connection);
    BUFFER_AUTO struct buffer params = { 0 };
    for (size_t index = 0; index < COUNT_OF(operations); index++)
        if (scan_string_is(name, slice_of(operations[index].name)))
            visit->operation = &operations[index];
    if (memmem(name.text.data, name.text.size, "PushNotificationConfig", strlen("PushNotificationConfig")) ||
        scan_get(scan_get(request, "configuration"), "taskPushNotificationConfig").kind == KIND_OBJECT) {
        refuse_as(connection, &no_push, "this agent sends no push notifications");
    } else if (scan_string_is(name, SLICE("GetExtendedAgentCard"))) {
        refuse(connection, STATUS_UNSUPPORTED, "this agent has no extended card");
    } else if (memchr(name.text.data, '/', name.text.size)) {
        refuse_as(connection, &no_version, "that is a method of A2A 0.3, and only " A2A_VERSION " is served");
    } else if (!visit->operation) {
        refuse(connection, STATUS_UNKNOWN_METHOD, "Method not found");
    } else {
        open_params(connection, &params);
        emit_raw(&params, "request", request.text);
        emit_number_if(&params, "wait", visit->operation->form == GIVES_WRAPPED_TASK ? SEND_WAIT_MS : 0);
        exchange_call(connection, visit->operation->method, &params, take_answer);
    }
}

static void run_rpc(struct connection *connection)
{
    struct json body;
    bool is_json = !scan_document(buffer_slice(&connection->input), &body);
    struct json id = scan_get(body, "id"), method = scan_get(body, "method");
    bool has_id = id.kind == KIND_NUMBER || id.kind == KIND_STRING;
    if (!admit_caller(connection, has_id ? id.text : SLICE("null")))
        return;
    if (!is_json)
        refuse(connection, STATUS_PARSE_ERROR, "Invalid JSON payload");
    else if (!has_id || method.kind != KIND_STRING || !scan_string_is(scan_get(body, "jsonrpc"), SLICE("2.0")))
        refuse(connection, STATUS_INVALID_REQUEST, "a request is one object, with jsonrpc \"2.0\", an id and a method");
    else
        operate(connection, method, scan_get(body, "params"));
}

/* A request without a body is in the URL, where a number or a flag looks like any other text. */
static void emit_url_request(struct connection *connection, struct buffer *request)
{
    struct slice argument;
    emit_open(request, NULL, '{');
    for (int index = 0; (argument = exchange_argument(connection, index)).size; index++) {
        struct slice key = slice_split(&argument, '=');
        struct json value;
        bool is_typed = slice_lists(SLICE("historyLength pageSize includeArtifacts"), ' ', key);
        emit_foreign_key(request, key);
        (is_typed && argument.size && !scan_document(argument, &value) ? emit_raw : emit_string)(request, NULL,
                                                                                                 argument);
    }
    emit_string_if(request, "id", exchange_segment(connection, "id"));
    emit_close(request, '}');
}

static void run_rest(struct connection *connection, const char *quoted_name, bool has_body)
{
    BUFFER_AUTO struct buffer from_url = { 0 };
    struct json request;
    if (!admit_caller(connection, NO_SLICE))
        return;
    emit_url_request(connection, &from_url);
    if (scan_document(buffer_slice(has_body ? &connection->input : &from_url), &request))
        refuse(connection, STATUS_PARSE_ERROR, "Invalid JSON payload");
    else
        operate(connection, (struct json){ slice_of(quoted_name), KIND_STRING }, request);
}

#define REST_ROUTE(function, operation, has_body)                                                                      \
    static void function(struct connection *connection)                                                                \
    {                                                                                                                  \
        run_rest(connection, "\"" operation "\"", has_body);                                                           \
    }
REST_ROUTE(run_send, "SendMessage", true)
REST_ROUTE(run_stream, "SendStreamingMessage", true)
REST_ROUTE(run_get, "GetTask", false)
REST_ROUTE(run_list, "ListTasks", false)
REST_ROUTE(run_cancel, "CancelTask", false)
REST_ROUTE(run_subscribe, "SubscribeToTask", false)
REST_ROUTE(run_push, "GetTaskPushNotificationConfig", false)
REST_ROUTE(run_extended_card, "GetExtendedAgentCard", false)

static void take_card(struct connection *connection, const struct answer *answer)
{
    if (answer->error)
        refuse(connection, answer->error->status, answer->error->text);
    else
        exchange_respond(connection, 200, JSON_TYPE, answer->result.text);
}

/* The card gives the address by which its reader came, since the broker cannot know what lies between them. */
static void run_card(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct exchange *exchange = connection->exchange;
    struct error error;
    exchange->claim.token = NO_SLICE;
    if (!admit(connection, NO_SLICE, &error)) {
        bool is_unknown = error.status == STATUS_UNAUTHORIZED;
        refuse(connection, is_unknown ? STATUS_UNKNOWN_RECIPIENT : STATUS_UNAVAILABLE,
               is_unknown ? "no agent is published here" : "the broker cannot serve this now");
        return;
    }
    struct slice host = exchange_known_header(connection, WSI_TOKEN_HOST);
    bool is_secure = connection->peer.broker->settings.tls_cert ||
                     slice_is(exchange_header(connection, "x-forwarded-proto:"), "https");
    const char *scheme = is_secure ? "https" : "http";
    open_params(connection, &params);
    if (host.size)
        emit_text(&params, "origin", arena_format(&exchange->arena, "%s://%s", scheme, host.data));
    exchange_call(connection, "a2a.card", &params, take_card);
}

const struct route a2a_routes[] = {
    { WSI_TOKEN_GET_URI, AGENT "/.well-known/agent-card.json", run_card },
    { WSI_TOKEN_POST_URI, AGENT, run_rpc },
    { WSI_TOKEN_POST_URI, AGENT "/", run_rpc },
    { WSI_TOKEN_POST_URI, AGENT "/message:send", run_send },
    { WSI_TOKEN_POST_URI, AGENT "/message:stream", run_stream },
    { WSI_TOKEN_POST_URI, AGENT "/tasks/{id}:cancel", run_cancel },
    /* The specification's text has the one verb, and its protobuf definition the other. */
    { WSI_TOKEN_POST_URI, AGENT "/tasks/{id}:subscribe", run_subscribe },
    { WSI_TOKEN_GET_URI, AGENT "/tasks/{id}:subscribe", run_subscribe },
    { WSI_TOKEN_GET_URI, AGENT "/tasks/{id}", run_get },
    { WSI_TOKEN_GET_URI, AGENT "/tasks", run_list },
    { WSI_TOKEN_POST_URI, AGENT "/tasks/{id}/pushNotificationConfigs", run_push },
    { WSI_TOKEN_GET_URI, AGENT "/tasks/{id}/pushNotificationConfigs", run_push },
    { WSI_TOKEN_GET_URI, AGENT "/tasks/{id}/pushNotificationConfigs/{configuration}", run_push },
    { WSI_TOKEN_DELETE_URI, AGENT "/tasks/{id}/pushNotificationConfigs/{configuration}", run_push },
    { WSI_TOKEN_GET_URI, AGENT "/extendedAgentCard", run_extended_card },
    { 0 },
};
