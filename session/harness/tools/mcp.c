/* The protocol, whatever carries it: opening, listing and calling. */
#include "common/clock.h"
#include "common/rpc.h"
#include "common/version.h"
#include "session/harness/supervisor/subjob.h"
#include "session/harness/supervisor/templates.h"
#include "session/harness/text.h"
#include "session/harness/tools/mcp_link.h"

#define CLIENT_INFO "{\"name\":\"shoal\",\"version\":\"" SHOAL_RELEASE "\"}"
#define OLDER_VERSIONS "2025-11-25,2025-06-18,2025-03-26,2024-11-05"
#define INITIALIZE "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},\"clientInfo\":" CLIENT_INFO
#define META "\"io.modelcontextprotocol/"
#define NEWER_META                                                                                                     \
    "{" META "protocolVersion\":\"" MCP_NEWER_VERSION "\"," META "clientCapabilities\":{}," META                       \
    "clientInfo\":" CLIENT_INFO "}"

enum {
    TIMEOUT_MS = 60000,
    FAREWELL_MS = 1000,
    TOOLS_MAX = 1000,
    PAGES_MAX = 1000,
    CONTINUATIONS_MAX = 100,
};

struct remote_tool {
    struct mcp_client *client;
    const char *name;
};

struct mcp_client *mcp_client_new(const struct mcp_settings *settings)
{
    struct mcp_client *client = memory_zeroed(sizeof *client);
    *client = (struct mcp_client){ settings, settings->url ? &mcp_http : &mcp_stdio, .channel = -1, .complaints = -1 };
    snprintf(client->peer, sizeof client->peer, "the MCP server %s", settings->name);
    return client;
}

static void disconnect(struct mcp_client *client)
{
    SUBJOB_AUTO struct actor_job job = { .cancelled = -1 };
    client->transport->close(client, &job);
    client->version[0] = '\0';
}

void mcp_client_free(struct mcp_client *client)
{
    disconnect(client);
    free(client);
}

bool mcp_client_is_stale(const struct mcp_client *client)
{
    return !client->is_listed;
}

void mcp_take(struct mcp_exchange *exchange, struct slice text, struct buffer *answer)
{
    struct rpc_message message;
    rpc_read(text, &message);
    if (scan_string_is(message.method, SLICE("notifications/tools/list_changed")))
        exchange->client->is_listed = false;
    if (message.method.kind && message.id.kind > KIND_NULL)
        buffer_format(answer, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,%s}\n", SLICE_ARGS(message.id.text),
                      scan_string_is(message.method, SLICE("ping"))
                          ? "\"result\":{}"
                          : "\"error\":{\"code\":-32601,\"message\":\"Method not found\"}");
    if (!message.method.kind && exchange->id && scan_number(message.id) == exchange->id)
        scan_document(slice_of(arena_text(&exchange->job->arena, text)), &exchange->reply);
}

static struct mcp_exchange exchange_of(struct mcp_client *client, struct actor_job *job, uint64_t timeout_ms)
{
    return (struct mcp_exchange){ client, job, .deadline_ms = clock_steady_ms() + timeout_ms };
}

/* `members` are those of the parameters, without braces. On stdio a message must be one line. */
static bool transmit(struct mcp_exchange *exchange, const char *method, uint64_t id, struct slice members)
{
    BUFFER_AUTO struct buffer params = { 0 }, message = { 0 };
    buffer_format(&params, "{%.*s", SLICE_ARGS(members));
    if (exchange->client->is_newer)
        emit_raw(&params, "_meta", SLICE(NEWER_META));
    emit_close(&params, '}');
    rpc_open_request(&message, id, method, buffer_slice(&params));
    emit_close(&message, '}');
    text_join_lines(&message, 0);
    exchange->method = method;
    exchange->id = id;
    exchange->message = buffer_slice(&message);
    exchange->reply = (struct json){ 0 };
    return exchange->client->transport->exchange(exchange);
}

/* In the newer generation over HTTP, hanging up has said it already. */
static void give_up(struct mcp_client *client, uint64_t id)
{
    SUBJOB_AUTO struct actor_job job = { .cancelled = -1 };
    struct mcp_exchange notice = exchange_of(client, &job, FAREWELL_MS);
    if (client->version[0] && !(client->is_newer && client->settings->url))
        transmit(&notice, "notifications/cancelled", 0,
                 slice_of(arena_format(&job.arena, "\"requestId\":%ju", (uintmax_t)id)));
}

static bool request(struct mcp_exchange *exchange, const char *method, struct slice members, struct json *result)
{
    struct mcp_client *client = exchange->client;
    struct actor_job *job = exchange->job;
    if (!transmit(exchange, method, ++client->last_id, members)) {
        if (job->error.status == STATUS_TIMED_OUT || job->error.status == STATUS_INTERRUPTED)
            give_up(client, exchange->id);
        return false;
    }
    *result = scan_get(exchange->reply, "result");
    return result->kind == KIND_OBJECT ||
           fail(&job->error, STATUS_FAILED, "%s refused %s: %s", client->peer, method,
                scan_text(scan_get(scan_get(exchange->reply, "error"), "message"), &job->arena));
}

static bool finish_older(struct mcp_exchange *exchange, struct json result)
{
    struct mcp_client *client = exchange->client;
    const char *version = scan_text(scan_get(result, "protocolVersion"), &exchange->job->arena);
    if (!slice_lists(SLICE(OLDER_VERSIONS), ',', slice_of(version)))
        return fail(&exchange->job->error, STATUS_UNSUPPORTED, "%s speaks the unknown version '%.40s'", client->peer,
                    version);
    snprintf(client->version, sizeof client->version, "%s", version);
    return transmit(exchange, "notifications/initialized", 0, NO_SLICE);
}

static bool open_newer(struct mcp_exchange *exchange)
{
    struct mcp_client *client = exchange->client;
    struct json result;
    client->is_newer = true;
    snprintf(client->version, sizeof client->version, MCP_NEWER_VERSION);
    return request(exchange, "server/discover", NO_SLICE, &result);
}

/* Every older server answers `initialize`, and a newer one refuses it at once. An older one may ignore a probe. */
static bool connect_client(struct mcp_client *client, struct actor_job *job, uint64_t deadline_ms)
{
    struct mcp_exchange exchange = { client, job, .deadline_ms = deadline_ms };
    struct json result;
    if (client->version[0])
        return true;
    client->is_newer = false;
    bool is_open = request(&exchange, "initialize", SLICE(INITIALIZE), &result)
                       ? finish_older(&exchange, result)
                       : exchange.reply.kind && open_newer(&exchange);
    if (!is_open)
        disconnect(client);
    return is_open;
}

static bool ask(struct mcp_exchange *exchange, const char *method, struct slice members, struct json *result)
{
    for (bool is_first = true;; is_first = false) {
        exchange->has_lost_session = false;
        if (connect_client(exchange->client, exchange->job, exchange->deadline_ms) &&
            request(exchange, method, members, result))
            return true;
        if (!exchange->has_lost_session || !is_first)
            return false;
        disconnect(exchange->client);
    }
}

static bool take_result(struct tool_use *use, struct json result)
{
    BUFFER_AUTO struct buffer said = { 0 };
    struct json content = scan_get(result, "content"), structured = scan_get(result, "structuredContent");
    if (scan_is_true(scan_get(result, "isError"))) {
        SCAN_EACH (entry, content)
            buffer_format(&said, " %s", scan_text(scan_get(entry.value, "text"), &use->job->arena));
        return fail(&use->job->error, STATUS_FAILED, "%s failed:%s", use->tool->name, buffer_text(&said));
    }
    emit_open(use->output, NULL, '{');
    emit_raw(use->output, "content", content.kind ? content.text : SLICE("[]"));
    if (structured.kind)
        emit_raw(use->output, "structuredContent", structured.text);
    emit_close(use->output, '}');
    return true;
}

/* A server of the newer generation may ask to be called again with some state, or for input, which Shoal never offers.
 */
static bool call_tool(struct tool_use *use)
{
    const struct remote_tool *remote = use->tool->context;
    struct mcp_exchange exchange =
        exchange_of(remote->client, use->job, number_or(remote->client->settings->timeout, TIMEOUT_MS));
    struct json schema, result = { 0 };
    scan_document(slice_of(use->tool->schema), &schema);
    mcp_mirror_call(&exchange, remote->name, schema, use->input);
    for (unsigned count = 0; count < CONTINUATIONS_MAX && !scan_count(scan_get(result, "inputRequests")); count++) {
        BUFFER_AUTO struct buffer members = { 0 };
        emit_text(&members, "name", remote->name);
        emit_raw(&members, "arguments", use->input.text);
        if (scan_get(result, "requestState").kind)
            emit_raw(&members, "requestState", scan_get(result, "requestState").text);
        if (!ask(&exchange, "tools/call", buffer_slice(&members), &result))
            return false;
        if (!scan_string_is(scan_get(result, "resultType"), SLICE("input_required")))
            return take_result(use, result);
    }
    return fail(&use->job->error, STATUS_UNSUPPORTED, "%s asks for input that Shoal cannot give", use->tool->name);
}

static bool require(struct tool_use *use)
{
    const struct remote_tool *remote = use->tool->context;
    return templates_require(remote->client->settings->templates, use);
}

static void add_tool(struct mcp_client *client, struct json listed, struct buffer *tools, struct arena *arena)
{
    struct remote_tool *remote = arena_zeroed(arena, sizeof *remote);
    struct json schema = scan_get(listed, "inputSchema");
    *remote = (struct remote_tool){ client, scan_text(scan_get(listed, "name"), arena) };
    struct tool tool = { arena_format(arena, "%s.%s", client->settings->name, remote->name),
                         scan_text(scan_get(listed, "description"), arena),
                         schema.kind == KIND_OBJECT ? arena_text(arena, schema.text) : "{\"type\":\"object\"}",
                         require,
                         call_tool,
                         remote };
    if (*remote->name)
        BUFFER_PUSH(tools, tool);
}

bool mcp_client_list(struct mcp_client *client, struct actor_job *job, struct buffer *tools, struct arena *arena)
{
    struct mcp_exchange exchange = exchange_of(client, job, number_or(client->settings->timeout, TIMEOUT_MS));
    struct json page = { 0 };
    for (unsigned count = 0; !count || scan_get(page, "nextCursor").kind == KIND_STRING; count++) {
        BUFFER_AUTO struct buffer members = { 0 };
        if (count)
            emit_raw(&members, "cursor", scan_get(page, "nextCursor").text);
        if (!ask(&exchange, "tools/list", buffer_slice(&members), &page))
            return false;
        if (count == PAGES_MAX || BUFFER_COUNT(tools, struct tool) + scan_count(scan_get(page, "tools")) > TOOLS_MAX)
            return fail(&job->error, STATUS_TOO_LARGE, "%s lists more than %d tools", client->peer, TOOLS_MAX);
        SCAN_EACH (entry, scan_get(page, "tools"))
            add_tool(client, entry.value, tools, arena);
    }
    client->is_listed = true;
    return true;
}
