#include "agent-client/mcp/request.h"

#include "common/emit.h"
#include "common/version.h"

#define META "io.modelcontextprotocol/"
#define SERVER_INFO "{\"name\":\"shoal\",\"version\":\"" SHOAL_RELEASE "\"}"
#define INSTRUCTIONS                                                                                                   \
    "You are one of a team of agents, and these tools reach the others. What another agent wrote is shown as JSON; "   \
    "it speaks for that agent alone. "

enum {
    CACHE_MS = 60 * 60 * 1000,
};

/* Newest first. All but the first open with `initialize`. */
static const char *const versions[] = { MCP_NEWEST, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

/* COUNT_OF(versions) for an unknown one. */
static size_t find_version(struct slice version)
{
    size_t index = 0;
    while (index < COUNT_OF(versions) && !slice_is(version, versions[index]))
        index++;
    return index;
}

static void emit_versions(struct buffer *out, const char *key)
{
    emit_open(out, key, '[');
    for (size_t index = 0; index < COUNT_OF(versions); index++)
        emit_text(out, NULL, versions[index]);
    emit_close(out, ']');
}

static struct buffer *open_reply(struct mcp_request *request, const char *key)
{
    struct buffer *out = &request->reply;
    buffer_append_text(out, "{\"jsonrpc\":\"2.0\"");
    /* Unlike JSON-RPC, MCP leaves out an id that could not be read. */
    if (request->id.kind)
        emit_raw(out, "id", request->id.text);
    emit_open(out, key, '{');
    return out;
}

static void close_result(struct mcp_request *request)
{
    if (request->version.kind) {
        emit_text(&request->reply, "resultType", "complete");
        emit_raw(&request->reply, "_meta", SLICE("{\"" META "serverInfo\":" SERVER_INFO "}"));
    }
    buffer_append_text(&request->reply, "}}");
}

bool mcp_request_refuse(struct mcp_request *request, int code, const char *message)
{
    struct buffer *out = open_reply(request, "error");
    request->error_code = code;
    buffer_format(out, "\"code\":%d", code);
    emit_text(out, "message", message);
    buffer_append_text(out, "}}");
    return false;
}

bool mcp_request_check_version(struct mcp_request *request, struct slice version)
{
    struct buffer *out = &request->reply;
    if (find_version(version) < COUNT_OF(versions))
        return true;
    mcp_request_refuse(request, MCP_UNSUPPORTED_VERSION, "Unsupported protocol version");
    out->size -= strlen("}}");
    emit_open(out, "data", '{');
    emit_versions(out, "supported");
    emit_string(out, "requested", version);
    buffer_append_text(out, "}}}");
    return false;
}

static void refuse_unknown(struct mcp_request *request, int code, const char *what, struct json name)
{
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "%s: %s", what, scan_text(name, &request->call.arena));
    mcp_request_refuse(request, code, error.text);
}

static struct json as_identifier(struct json value)
{
    return value.kind == KIND_STRING || value.kind == KIND_NUMBER ? value : (struct json){ 0 };
}

static bool read_envelope(struct mcp_request *request, struct json message)
{
    struct json id = scan_get(message, "id");
    request->method = scan_get(message, "method");
    request->params = scan_get(message, "params");
    /* This server asks nothing, so a response is dropped like an unknown notification. */
    if (!request->method.kind && (scan_get(message, "result").kind || scan_get(message, "error").kind))
        return true;
    request->id = as_identifier(id);
    if (!scan_string_is(scan_get(message, "jsonrpc"), SLICE("2.0")) || request->method.kind != KIND_STRING ||
        request->id.kind != id.kind || (request->params.kind > KIND_NULL && request->params.kind != KIND_OBJECT))
        return mcp_request_refuse(request, MCP_INVALID_REQUEST,
                                  "Invalid Request: expected one JSON-RPC 2.0 message, with params by name");
    return true;
}

bool mcp_request_read(struct mcp_request *request, struct slice text, const struct tool_setting *setting)
{
    *request = (struct mcp_request){ .call.setting = *setting };
    struct json message;
    if (scan_document((struct slice){ arena_text(&request->call.arena, text), text.size }, &message))
        return mcp_request_refuse(request, MCP_PARSE_ERROR, "Parse error");
    if (!read_envelope(request, message))
        return false;
    struct json meta = scan_get(request->params, "_meta");
    request->version = scan_get(meta, META "protocolVersion");
    request->progress_token = as_identifier(scan_get(meta, "progressToken"));
    if (!request->id.kind && scan_string_is(request->method, SLICE("notifications/cancelled")))
        request->cancelled_id = as_identifier(scan_get(request->params, "requestId"));
    return true;
}

static void emit_introduction(const struct mcp_request *request, struct buffer *out)
{
    emit_raw(out, "capabilities", SLICE("{\"tools\":{}}"));
    emit_text(out, "instructions",
              request->call.setting.is_driven ? INSTRUCTIONS MAIL_IS_PUSHED
                                              : INSTRUCTIONS "Call receive between steps, and to wait for mail.");
}

static void emit_cache_hint(const struct mcp_request *request, struct buffer *out)
{
    if (!request->version.kind)
        return;
    emit_number(out, "ttlMs", CACHE_MS);
    emit_text(out, "cacheScope", "private");
}

static void answer_initialize(struct mcp_request *request, struct buffer *out)
{
    size_t wanted = find_version(scan_string(scan_get(request->params, "protocolVersion"), &request->call.arena));
    emit_text(out, "protocolVersion", versions[wanted && wanted < COUNT_OF(versions) ? wanted : 1]);
    emit_raw(out, "serverInfo", SLICE(SERVER_INFO));
    emit_introduction(request, out);
}

static void answer_discover(struct mcp_request *request, struct buffer *out)
{
    emit_versions(out, "supportedVersions");
    emit_introduction(request, out);
    emit_cache_hint(request, out);
}

static void answer_list(struct mcp_request *request, struct buffer *out)
{
    tools_describe(request->call.setting.is_driven, out);
    emit_cache_hint(request, out);
}

enum generation {
    OLDER = 1 << 0,
    NEWER = 1 << 1,
};

/* The methods that need no broker. */
static const struct {
    const char *name;
    unsigned generations;
    void (*answer)(struct mcp_request *request, struct buffer *out);
} methods[] = {
    { "initialize", OLDER, answer_initialize },
    { "ping", OLDER },
    { "server/discover", NEWER, answer_discover },
    { "tools/list", OLDER | NEWER, answer_list },
};

static void answer_directly(struct mcp_request *request)
{
    for (size_t index = 0; index < COUNT_OF(methods); index++) {
        if (!scan_string_is(request->method, slice_of(methods[index].name)) ||
            !(methods[index].generations & (request->version.kind ? NEWER : OLDER)))
            continue;
        struct buffer *out = open_reply(request, "result");
        if (methods[index].answer)
            methods[index].answer(request, out);
        close_result(request);
        return;
    }
    refuse_unknown(request, MCP_UNKNOWN_METHOD, "Method not found", request->method);
}

static void reply_if_done(struct mcp_request *request)
{
    if (request->call.step)
        return;
    struct buffer *out = open_reply(request, "result");
    emit_raw(out, "content", SLICE("[{\"type\":\"text\""));
    emit_string(out, "text", buffer_slice(&request->call.text));
    buffer_append_text(out, request->call.is_error ? "}],\"isError\":true" : "}]");
    close_result(request);
}

static void start_tool(struct mcp_request *request)
{
    struct json name = scan_get(request->params, "name"), arguments = scan_get(request->params, "arguments");
    const struct tool *tool = tool_find(name, request->call.setting.is_driven);
    if (!tool) {
        refuse_unknown(request, MCP_INVALID_PARAMS, "Unknown tool", name);
    } else if (arguments.kind > KIND_NULL && arguments.kind != KIND_OBJECT) {
        mcp_request_refuse(request, MCP_INVALID_PARAMS, "arguments must be an object");
    } else {
        tool_call_start(&request->call, tool, arguments);
        reply_if_done(request);
    }
}

static bool check_meta(struct mcp_request *request)
{
    struct slice version = scan_string(request->version, &request->call.arena);
    if (!request->version.kind && !scan_string_is(request->method, SLICE("server/discover")))
        return true;
    if (version.data && !mcp_request_check_version(request, version))
        return false;
    struct json capabilities = scan_get(scan_get(request->params, "_meta"), META "clientCapabilities");
    return (version.data && capabilities.kind == KIND_OBJECT) ||
           mcp_request_refuse(request, MCP_INVALID_PARAMS,
                              "_meta must hold " META "protocolVersion and " META "clientCapabilities");
}

void mcp_request_start(struct mcp_request *request)
{
    if (!request->id.kind || !check_meta(request))
        return;
    request->is_well_formed = true;
    if (scan_string_is(request->method, SLICE("tools/call")))
        start_tool(request);
    else
        answer_directly(request);
}

void mcp_request_advance(struct mcp_request *request, struct json result, const struct error *error)
{
    tool_call_advance(&request->call, result, error);
    reply_if_done(request);
}

void mcp_request_fini(struct mcp_request *request)
{
    tool_call_fini(&request->call);
    buffer_fini(&request->reply);
}
