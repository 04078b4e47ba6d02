/* MCP's Streamable HTTP transport, at /mcp. A tool's steps go through the method table like any other request. */
#include <strings.h>

#include "agent-client/mcp/request.h"
#include "broker/call.h"
#include "broker/delivery.h"
#include "broker/doors/exchange.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"

enum {
    /* No process stands for the agent here, so nothing could renew a short lease. */
    LEASE_MS = 60 * 60 * 1000,
    /* The response is silent until it is whole, and most clients give up after a minute. */
    WAIT_MAX_MS = 50000,
};

struct mcp_exchange {
    struct mcp_request request;
    bool is_cancelled;
};

static void respond(struct connection *connection, unsigned status, struct slice body)
{
    exchange_respond(connection, status, body.size ? JSON_TYPE : NULL, body);
}

static void forget(void *state)
{
    struct mcp_exchange *mcp = state;
    mcp_request_fini(&mcp->request);
}

static bool refuse(struct connection *connection, unsigned status, const char *message)
{
    struct mcp_request request = { 0 };
    mcp_request_refuse(&request, MCP_INVALID_REQUEST, message);
    respond(connection, status, buffer_slice(&request.reply));
    mcp_request_fini(&request);
    return false;
}

/* By name alone: a page that has rebound its own name to this address still shows that name. */
static bool is_local_origin(struct slice origin)
{
    struct slice scheme = slice_split(&origin, ':');
    struct host_and_port where;
    struct error ignored;
    return (slice_is(scheme, "http") || slice_is(scheme, "https")) && slice_starts_with(origin, SLICE("//")) &&
           address_split(slice_after(origin, 2), "80", &where, &ignored) &&
           (strcasecmp(where.host, "localhost") == 0 || strcmp(where.host, "127.0.0.1") == 0 ||
            strcmp(where.host, "::1") == 0);
}

static bool check_origin(struct connection *connection)
{
    struct slice origin = exchange_known_header(connection, WSI_TOKEN_ORIGIN);
    return !origin.data || is_local_origin(origin) ||
           refuse(connection, 403, "Origin not allowed: a web page may call only from localhost");
}

static bool admit(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct claim *claim = &exchange->claim;
    struct error error = { STATUS_UNAUTHORIZED, "Missing Authorization: Bearer, with an agent's token" };
    exchange_complete_claim(connection);
    claim->is_orchestrator = !claim->name.size;
    if (claim->token.size && !claim->session_id.size)
        return refuse(connection, 400, "Missing session: add ?sessionId= to the URL, or an X-Session-Id header");
    if (claim->token.size && auth_admit(&connection->peer, claim, &error))
        return true;
    if (error.status != STATUS_UNAUTHORIZED)
        return refuse(connection, error.status == STATUS_RATE_LIMITED ? 429 : 503, error.text);
    exchange_add_header(connection, "WWW-Authenticate", SLICE("Bearer realm=\"shoal\""));
    return refuse(connection, 401, error.text);
}

static bool check_mirrored(struct mcp_request *request, const char *header, struct slice shown, struct json value)
{
    return (shown.data && scan_string_is(value, shown)) ||
           mcp_request_refuse(request, MCP_HEADER_MISMATCH,
                              arena_format(&request->call.arena, "Header mismatch: %s must repeat the body", header));
}

static struct slice read_tool_name(struct connection *connection, struct buffer *decoded)
{
    struct slice name = exchange_header(connection, "mcp-name:"), start = SLICE("=?base64?");
    if (!slice_starts_with(name, start) || !slice_is(slice_after(name, name.size - 2), "?="))
        return name;
    base64_decode(decoded, slice_after(name, start.size));
    return buffer_slice(decoded);
}

/* The newer generation repeats parts of the body in headers, on which a proxy may have acted. */
static bool check_headers(struct connection *connection, struct mcp_request *request)
{
    struct slice version = exchange_header(connection, "mcp-protocol-version:");
    BUFFER_AUTO struct buffer decoded = { 0 };
    if (!request->id.kind || (!request->version.kind && !slice_is(version, MCP_NEWEST)))
        return !version.data || mcp_request_check_version(request, version);
    if (!request->version.kind)
        return mcp_request_refuse(request, MCP_INVALID_PARAMS, "_meta must hold the protocol version");
    return check_mirrored(request, "MCP-Protocol-Version", version, request->version) &&
           check_mirrored(request, "Mcp-Method", exchange_header(connection, "mcp-method:"), request->method) &&
           (!scan_string_is(request->method, SLICE("tools/call")) ||
            check_mirrored(request, "Mcp-Name", read_tool_name(connection, &decoded),
                           scan_get(request->params, "name")));
}

/* The older generation cancels in a request of its own, and leaves the first one open to swallow the next message. */
static void cancel(struct seat *seat, struct slice id)
{
    LIST_EACH (struct peer, peer, &seat->peers, at_seat) {
        const struct exchange *exchange = peer->door == &http_door ? connection_of(peer)->exchange : NULL;
        struct mcp_exchange *mcp = exchange && exchange->forget == forget ? exchange->state : NULL;
        if (!mcp || !slice_equals(mcp->request.id.text, id))
            continue;
        mcp->is_cancelled = true;
        LIST_EACH (struct parked, parked, &peer->calls, of_peer)
            parked_dismiss(parked, &(struct error){ STATUS_INTERRUPTED, "cancelled" });
    }
}

static exchange_step on_step_done;

static void take_step(struct connection *connection, const struct tool_call *call)
{
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_append(&params, slice_head(buffer_slice(&call->params), call->params.size - 1));
    if (tool_call_waits(call))
        emit_number(&params, "wait", (uint64_t)clock_left_ms(call->until_ms));
    exchange_call(connection, call->step->method, &params, on_step_done);
}

/* To a client of the older generation, an error status means that the transport has failed. */
static unsigned status_of(const struct mcp_request *request)
{
    if (!request->error_code)
        return request->reply.size ? 200 : 202;
    if (request->error_code == MCP_UNKNOWN_METHOD)
        return request->version.kind ? 404 : 200;
    return request->error_code == MCP_INVALID_PARAMS && request->is_well_formed ? 200 : 400;
}

static void run(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    if (!check_origin(connection) || !admit(connection))
        return;
    struct seat *seat = connection->peer.seat;
    struct tool_setting setting = { arena_text(&exchange->arena, seat->entry.key), .lease_ms = LEASE_MS,
                                    .wait_max_ms = WAIT_MAX_MS };
    struct mcp_exchange *mcp = exchange->state = arena_zeroed(&exchange->arena, sizeof *mcp);
    struct mcp_request *request = &mcp->request;
    exchange->forget = forget;
    if (mcp_request_read(request, buffer_slice(&connection->input), &setting) && check_headers(connection, request))
        mcp_request_start(request);
    if (request->cancelled_id.kind)
        cancel(seat, request->cancelled_id.text);
    if (request->call.step)
        take_step(connection, &request->call);
    else
        respond(connection, status_of(request), buffer_slice(&request->reply));
}

static void acknowledge_once_written(struct peer *peer, struct tool_call *call)
{
    BUFFER_AUTO struct buffer ids = { 0 };
    for (struct slice rest = buffer_slice(&call->mail_ids); rest.size;)
        varint_append(&ids, scan_number((struct json){ slice_split(&rest, ','), KIND_NUMBER }));
    delivery_expect(peer, buffer_slice(&ids));
}

static void on_step_done(struct connection *connection, const struct answer *answer)
{
    struct mcp_exchange *mcp = connection->exchange->state;
    struct mcp_request *request = &mcp->request;
    mcp_request_advance(request, answer->result, answer->error);
    if (mcp->is_cancelled) {
        /* A cancelled request gets no reply, and only a stream may end without one. */
        exchange_respond(connection, 200, EVENTS_TYPE, NO_SLICE);
    } else if (request->call.step) {
        take_step(connection, &request->call);
    } else {
        acknowledge_once_written(&connection->peer, &request->call);
        respond(connection, 200, buffer_slice(&request->reply));
    }
}

/* For the verbs that would open a stream or end a session; there are neither. */
static void decline(struct connection *connection)
{
    exchange_add_header(connection, "Allow", SLICE("POST"));
    if (check_origin(connection))
        refuse(connection, 405, "Method not allowed: use POST");
}

const struct route mcp_routes[] = {
    { WSI_TOKEN_POST_URI, "/mcp", run, .takes_seat = true },
    { WSI_TOKEN_GET_URI, "/mcp", decline },
    { WSI_TOKEN_DELETE_URI, "/mcp", decline },
    { 0 },
};
