/* An MCP server behind one URL: each message is a POST, and its reply is JSON or a stream of events. */
#include <strings.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/sse.h"
#include "session/harness/tools/mcp_link.h"

#define ENCODED_PREFIX "=?base64?"

enum {
    FAREWELL_MS = 1000,
};

struct posting {
    struct mcp_exchange *exchange;
    struct http_request request;
    struct http_reply reply;
    struct sse_reader events;
    struct buffer body;
};

static void mirror(struct mcp_exchange *exchange, const char *header, struct slice value)
{
    BUFFER_AUTO struct buffer line = { 0 };
    bool is_plain = value.size && value.data[0] != ' ' && value.data[value.size - 1] != ' ' &&
                    !slice_starts_with(value, SLICE(ENCODED_PREFIX));
    for (size_t index = 0; index < value.size; index++)
        is_plain &= value.data[index] >= ' ' && value.data[index] <= '~';
    buffer_format(&line, "%s: %s", header, is_plain ? "" : ENCODED_PREFIX);
    (is_plain ? buffer_append : base64_encode)(&line, value);
    buffer_append_text(&line, is_plain ? "" : "?=");
    words_add(&exchange->headers, arena_text(&exchange->job->arena, buffer_slice(&line)), &exchange->job->arena);
}

static void mirror_arguments(struct mcp_exchange *exchange, struct json schema, struct json arguments)
{
    struct arena *arena = &exchange->job->arena;
    SCAN_EACH (entry, scan_get(schema, "properties")) {
        struct json value = scan_get(arguments, scan_text(entry.key, arena));
        const char *name = scan_text(scan_get(entry.value, "x-mcp-header"), arena);
        if (value.kind == KIND_OBJECT)
            mirror_arguments(exchange, entry.value, value);
        else if (*name && value.kind > KIND_NULL && value.kind != KIND_ARRAY)
            mirror(exchange, arena_format(arena, "Mcp-Param-%s", name),
                   value.kind == KIND_STRING ? scan_string(value, arena) : value.text);
    }
}

void mcp_mirror_call(struct mcp_exchange *exchange, const char *name, struct json schema, struct json arguments)
{
    mirror(exchange, "Mcp-Name", slice_of(name));
    mirror_arguments(exchange, schema, arguments);
}

static bool add_own_headers(struct words *headers, struct http_request *request, const struct mcp_client *client,
                            struct actor_job *job)
{
    for (size_t index = 0; index < client->settings->headers.count; index++) {
        const char *header = mcp_expand(client->settings->headers.items[index], job);
        if (!header)
            return false;
        if (strncasecmp(header, "Authorization:", strlen("Authorization:")) == 0)
            request->secret = strrchr(header, ' ') + 1;
        words_add(headers, header, &job->arena);
    }
    return true;
}

static bool describe(const struct mcp_exchange *exchange, const char *verb, struct http_request *request)
{
    const struct mcp_client *client = exchange->client;
    struct arena *arena = &exchange->job->arena;
    struct words headers = { 0 };
    uint64_t left_ms = greater((uint64_t)clock_left_ms(exchange->deadline_ms), 1);
    *request = (struct http_request){ verb,
                                      mcp_expand(client->settings->url, exchange->job),
                                      .body = exchange->message,
                                      .peer = client->peer,
                                      .timeout_ms = left_ms,
                                      .silence_ms = left_ms };
    words_add(&headers, "Accept: application/json, text/event-stream", arena);
    if (client->version[0])
        words_add(&headers, arena_format(arena, "MCP-Protocol-Version: %s", client->version), arena);
    if (client->session.size)
        words_add(&headers, arena_format(arena, "Mcp-Session-Id: %s", client->session.data), arena);
    if (client->is_newer) {
        words_add(&headers, arena_format(arena, "Mcp-Method: %s", exchange->method), arena);
        words_add_all(&headers, exchange->headers.items, arena);
    }
    bool is_described = request->url && add_own_headers(&headers, request, client, exchange->job);
    request->headers = headers.items;
    return is_described || fail_within(&exchange->job->error, "%s", client->peer);
}

/* On a connection of its own, since the other is in the middle of the stream that asked. */
static void answer_server(const struct posting *posting, struct slice answer)
{
    HTTP_CLIENT_AUTO struct http_client aside = { posting->exchange->job->cancelled };
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    struct http_request request = posting->request;
    request.body = answer;
    request.on_body = NULL;
    request.timeout_ms = greater((uint64_t)clock_left_ms(posting->exchange->deadline_ms), 1);
    http_send(&aside, &request, &reply, &(struct error){ 0 });
}

static bool take_body(void *context, struct slice bytes, struct error *error)
{
    struct posting *posting = context;
    struct mcp_exchange *exchange = posting->exchange;
    bool is_stream = slice_starts_with(http_reply_header(&posting->reply, "content-type"), SLICE("text/event-stream"));
    if (!is_stream)
        buffer_append(&posting->body, bytes);
    while (is_stream && !exchange->reply.kind && sse_next(&posting->events, &bytes)) {
        BUFFER_AUTO struct buffer answer = { 0 };
        mcp_take(exchange, buffer_slice(&posting->events.data), &answer);
        if (answer.size)
            answer_server(posting, buffer_slice(&answer));
    }
    if (posting->body.size > MCP_MESSAGE_SIZE_MAX || posting->events.is_too_large)
        return fail(error, STATUS_TOO_LARGE, "%s sent more than 16 MiB at once", exchange->client->peer);
    return !exchange->reply.kind;
}

/* The newer generation gives its refusals an HTTP status too. */
static bool judge_failure(struct posting *posting)
{
    struct mcp_exchange *exchange = posting->exchange;
    long status = posting->reply.status;
    exchange->has_lost_session = status == 404 && exchange->client->session.size;
    if (exchange->has_lost_session || (status != 400 && status != 404) ||
        !scan_get(scan_get(posting->reply.json, "error"), "code").kind)
        return false;
    scan_document(slice_of(arena_text(&exchange->job->arena, posting->reply.json.text)), &exchange->reply);
    return true;
}

static bool post(struct posting *posting)
{
    struct mcp_exchange *exchange = posting->exchange;
    struct mcp_client *client = exchange->client;
    BUFFER_AUTO struct buffer ignored = { 0 };
    posting->request.on_body = take_body;
    posting->request.context = posting;
    posting->request.retries = 2;
    client->http.cancelled = exchange->job->cancelled;
    if (!http_send(&client->http, &posting->request, &posting->reply, &exchange->job->error))
        return judge_failure(posting);
    mcp_take(exchange, buffer_slice(&posting->body), &ignored);
    if (!client->version[0])
        slice_replace(&client->session, http_reply_header(&posting->reply, "mcp-session-id"));
    return !exchange->id || exchange->reply.kind ||
           fail(&exchange->job->error, STATUS_OUTCOME_UNKNOWN, "%s ended its reply without an answer", client->peer);
}

static bool exchange_posts(struct mcp_exchange *exchange)
{
    struct posting posting = { exchange };
    bool is_done = describe(exchange, "POST", &posting.request) && post(&posting);
    http_reply_fini(&posting.reply);
    sse_fini(&posting.events);
    buffer_fini(&posting.body);
    return is_done;
}

static void end_session(struct mcp_client *client, struct actor_job *job)
{
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    struct mcp_exchange exchange = { client, job, "", .deadline_ms = clock_steady_ms() + FAREWELL_MS };
    struct http_request request;
    client->http.cancelled = job->cancelled;
    if (client->session.size && describe(&exchange, "DELETE", &request))
        http_send(&client->http, &request, &reply, &job->error);
    slice_free(&client->session);
    http_client_fini(&client->http);
}

const struct mcp_transport mcp_http = { exchange_posts, end_session };
