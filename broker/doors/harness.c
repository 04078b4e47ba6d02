/* The routes of Sandbank's harness: its capabilities, and a run as a stream. session/harness/stream/ has their rules.
 */
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "broker/doors/exchange.h"
#include "common/emit.h"
#include "common/options.h"
#include "session/harness/stream/frames.h"

#define OWN_ROUTES "/api/db-native-agent-harness/"
#define ALIAS_ROUTES "/api/sandbank-agent-harness/"

struct visit {
    struct broker *broker;
    struct tenant tenant;
    bool is_guest;
    struct stream_request request;
    struct frames frames;
};

static struct visit *visit_of(const struct connection *connection)
{
    return connection->exchange->state;
}

static void refuse(struct connection *connection, unsigned status, const char *reason, const char *message)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "error", reason);
    emit_string_if(&body, "message", slice_of(message));
    emit_close(&body, '}');
    exchange_respond(connection, status, JSON_TYPE, buffer_slice(&body));
}

static bool check(struct connection *connection, const struct error *error)
{
    if (error)
        refuse(connection, exchange_status_for(error->status), status_reason(error->status), error->text);
    return !error;
}

/* No cookie opens these routes, so any page may call them. */
static void allow_any_origin(struct connection *connection)
{
    exchange_add_header(connection, "Access-Control-Allow-Origin", SLICE("*"));
    exchange_add_header(connection, "Access-Control-Allow-Headers",
                        SLICE("content-type, authorization, last-event-id"));
    exchange_add_header(connection, "Access-Control-Allow-Methods", SLICE("GET, POST, OPTIONS"));
}

static bool is_guest_key(struct slice shown)
{
    const char *key = variable("SANDBANK_HARNESS_API_KEY");
    unsigned char wanted[SHA256_DIGEST_LENGTH], given[SHA256_DIGEST_LENGTH];
    return key && shown.size &&
           CRYPTO_memcmp(SHA256((const unsigned char *)key, strlen(key), wanted),
                         SHA256((const unsigned char *)shown.data, shown.size, given), sizeof given) == 0;
}

/* A guest has the API key's rights for this exchange, whose calls are all chosen here. */
static bool guard(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct visit *visit = exchange->state = arena_zeroed(&exchange->arena, sizeof *visit);
    exchange->claim = (struct claim){ .token = exchange->claim.token, .protocol = 2 };
    allow_any_origin(connection);
    struct error error;
    bool is_admitted = auth_admit(&connection->peer, &exchange->claim, &error);
    visit->tenant = connection->peer.tenant;
    if (is_admitted || error.status != STATUS_UNAUTHORIZED)
        return check(connection, is_admitted ? NULL : &error);
    visit->is_guest = is_guest_key(exchange->claim.token);
    if (visit->is_guest) {
        connection->peer.credential = CREDENTIAL_API_KEY;
        return true;
    }
    exchange_add_header(connection, "WWW-Authenticate", SLICE("Bearer realm=\"shoal\""));
    refuse(connection, 401, "unauthorized", NULL);
    return false;
}

/* Deleting the conversation also stops a run whose client has left. The run's files stay. */
static void forget(void *state)
{
    struct visit *visit = state;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "conversationId", visit->request.conversation_id);
    if (!visit->request.is_resumable)
        exchange_call_detached(visit->broker, &visit->tenant, "harness.delete", &params);
    frames_fini(&visit->frames);
}

static void ask_for_events(struct connection *connection, struct slice cursor, exchange_step *next_step)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "conversationId", visit_of(connection)->request.conversation_id);
    emit_raw(&params, "after", cursor);
    emit_number(&params, "wait", connection->peer.broker->settings.keep_alive.value);
    exchange_call(connection, "harness.events", &params, next_step);
}

static void relay_events(struct connection *connection, const struct answer *answer)
{
    struct frames *frames = &visit_of(connection)->frames;
    struct json events = scan_get(answer->result, "events");
    SCAN_EACH (entry, events)
        frames_take(frames, entry.value);
    if (answer->error)
        frames_break_off(frames);
    exchange_write(connection,
                   answer->error || scan_count(events) ? buffer_slice(&frames->out) : SLICE(": keep-alive\n\n"));
    frames->out.size = 0;
    if (frames->is_done)
        exchange_end_stream(connection);
    else
        ask_for_events(connection, scan_get(answer->result, "cursor").text, relay_events);
}

static void open_stream(struct connection *connection, const struct answer *answer)
{
    if (!check(connection, answer->error))
        return;
    exchange_add_header(connection, "Cache-Control", SLICE("no-transform"));
    exchange_open_stream(connection, EVENTS_TYPE "; charset=utf-8");
    relay_events(connection, answer);
}

static void follow_run(struct connection *connection, const struct answer *answer)
{
    if (check(connection, answer->error))
        ask_for_events(connection, SLICE("0"), open_stream);
}

static void start_run(struct connection *connection, const struct answer *answer)
{
    BUFFER_AUTO struct buffer params = { 0 };
    stream_request_emit_send(&visit_of(connection)->request, &params);
    if (check(connection, answer->error))
        exchange_call(connection, "harness.send", &params, follow_run);
}

static void make_guest_workspace(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_append_text(&params, "{\"workspace\":\"" STREAM_GUESTS_WORKSPACE "\",\"path\":\"/\"");
    exchange_call(connection, "workspace.mkdir", &params, start_run);
}

static void run_stream(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct visit *visit = visit_of(connection);
    struct error error;
    if (!stream_request_read(&visit->request, buffer_slice(&connection->input),
                             exchange_header(connection, "last-event-id:"), visit->is_guest, &exchange->arena,
                             &error)) {
        check(connection, &error);
        return;
    }
    visit->broker = connection->peer.broker;
    visit->frames.request = &visit->request;
    exchange->forget = forget;
    if (visit->request.is_resumed)
        follow_run(connection, &(struct answer){ 0 });
    else if (visit->is_guest)
        make_guest_workspace(connection);
    else
        start_run(connection, &(struct answer){ 0 });
}

static void take_description(struct connection *connection, const struct answer *answer)
{
    BUFFER_AUTO struct buffer body = { 0 };
    stream_emit_capabilities(answer->result, &body);
    if (check(connection, answer->error))
        exchange_respond(connection, 200, JSON_TYPE, buffer_slice(&body));
}

static void run_capabilities(struct connection *connection)
{
    exchange_call(connection, "harness.describe", NULL, take_description);
}

static void run_preflight(struct connection *connection)
{
    allow_any_origin(connection);
    exchange_respond(connection, 204, NULL, NO_SLICE);
}

static void run_unknown(struct connection *connection)
{
    allow_any_origin(connection);
    refuse(connection, 404, "not_found", NULL);
}

const struct route harness_routes[] = {
    { WSI_TOKEN_GET_URI, OWN_ROUTES "capabilities", run_capabilities, guard },
    { WSI_TOKEN_POST_URI, OWN_ROUTES "stream", run_stream, guard },
    { WSI_TOKEN_POST_URI, ALIAS_ROUTES "stream", run_stream, guard },
    { WSI_TOKEN_OPTIONS_URI, OWN_ROUTES "{rest...}", run_preflight },
    { WSI_TOKEN_OPTIONS_URI, ALIAS_ROUTES "{rest...}", run_preflight },
    { WSI_TOKEN_GET_URI, OWN_ROUTES "{rest...}", run_unknown },
    { WSI_TOKEN_POST_URI, OWN_ROUTES "{rest...}", run_unknown },
    { 0 },
};
