#include "broker/agentbox/door.h"

#include <strings.h>

#include "broker/agentbox/container.h"
#include "broker/agentbox/key.h"
#include "broker/cluster/errands.h"
#include "common/sandbox_files.h"
#include "common/utf8.h"

#define USUAL_ORIGINS "http://localhost:3000,http://127.0.0.1:3000,http://localhost:8080,http://127.0.0.1:8080"

static bool is_listed(struct slice origin)
{
    for (struct slice rest = slice_of(variable("ALLOWED_ORIGINS") ?: USUAL_ORIGINS); rest.data;)
        if (slice_equals(slice_trimmed(slice_split(&rest, ',')), origin))
            return true;
    return false;
}

void api_allow_origin(struct connection *connection)
{
    struct slice origin = exchange_known_header(connection, WSI_TOKEN_ORIGIN);
    exchange_add_header(connection, "Vary", SLICE("Origin"));
    if (origin.size && is_listed(SLICE("*"))) {
        exchange_add_header(connection, "Access-Control-Allow-Origin", SLICE("*"));
    } else if (origin.size && is_listed(origin)) {
        exchange_add_header(connection, "Access-Control-Allow-Origin", origin);
        exchange_add_header(connection, "Access-Control-Allow-Credentials", SLICE("true"));
    }
}

/* A browser does not take "*" to cover Authorization. */
void api_run_preflight(struct connection *connection)
{
    api_allow_origin(connection);
    exchange_add_header(connection, "Access-Control-Allow-Methods", SLICE("GET, POST, PUT, DELETE, OPTIONS"));
    exchange_add_header(connection, "Access-Control-Allow-Headers",
                        is_listed(SLICE("*")) ? SLICE("Authorization, *") : SLICE("Authorization, Content-Type"));
    exchange_respond(connection, 200, NULL, NO_SLICE);
}

void api_refuse(struct connection *connection, unsigned status, const char *text)
{
    exchange_respond(connection, status, TEXT_TYPE, slice_of(text));
}

/* AgentBox's own key is kept with the standalone sandboxes, which may be another broker's. */
static bool admit_by_own_key(struct connection *connection, struct error *error)
{
    struct exchange *exchange = connection->exchange;
    struct room *room;
    if (room_seek(&connection->peer, SLICE(STANDALONE_SESSION), &room, error)) {
        bool matches = agentbox_key_matches(connection->peer.broker, exchange->claim.token);
        connection->peer.credential = matches ? CREDENTIAL_API_KEY : CREDENTIAL_NONE;
        return matches || fail(error, STATUS_UNAUTHORIZED, "Unauthorized");
    }
    if (error->status != STATUS_ELSEWHERE || exchange->judged_in.size)
        return false;
    exchange->judged_in = SLICE(STANDALONE_SESSION);
    return true;
}

bool api_guard(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct peer *peer = &connection->peer;
    struct error error;
    exchange->refuses_in_text = true;
    exchange->claim = (struct claim){ .token = exchange->claim.token, .protocol = 2 };
    exchange->headers.size = 0;
    exchange_add_header(connection, "X-Content-Type-Options", SLICE("nosniff"));
    api_allow_origin(connection);
    if (auth_admit(peer, &exchange->claim, &error) ||
        (error.status == STATUS_UNAUTHORIZED && exchange->claim.token.size && admit_by_own_key(connection, &error)))
        return true;
    if (error.status == STATUS_RATE_LIMITED || error.status == STATUS_LIMIT_REACHED) {
        api_refuse(connection, 429, error.text);
        return false;
    }
    if (error.status != STATUS_UNAUTHORIZED) {
        api_refuse(connection, 503, "the store is unavailable");
        return false;
    }
    exchange_add_header(connection, "WWW-Authenticate", SLICE("Bearer realm=\"shoal\""));
    api_refuse(connection, 401, "Unauthorized");
    return false;
}

bool api_guard_with_token(struct connection *connection)
{
    struct claim *claim = &connection->exchange->claim;
    claim->token = claim->token.size ? claim->token : exchange_query(connection, "token=");
    return api_guard(connection);
}

/* AgentBox has no 409, and tells a body of the wrong shape from one with a bad value. */
bool api_check(struct connection *connection, const struct answer *answer)
{
    if (!answer->error)
        return true;
    struct json details = scan_get(scan_get((struct json){ answer->text, KIND_OBJECT }, "error"), "data");
    unsigned status = exchange_status_for(answer->error->status);
    api_refuse(connection,
               scan_is_true(scan_get(details, "malformed")) ? 422
               : status == 409                              ? 400
                                                            : status,
               answer->error->text);
    return false;
}

void api_open_params(struct connection *connection, const char *id_name, struct buffer *params)
{
    emit_open(params, NULL, '{');
    if (id_name)
        emit_string(params, id_name, exchange_segment(connection, "id"));
}

bool api_copy_body(struct connection *connection, const char *names, struct buffer *params)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *type = exchange_known_header(connection, WSI_TOKEN_HTTP_CONTENT_TYPE).data ?: "";
    struct json body = { 0 };
    if (strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) != 0)
        api_refuse(connection, 415, "Content-Type must be " JSON_TYPE);
    else if (scan_document(utf8_skip_mark(buffer_slice(&connection->input)), &body))
        api_refuse(connection, 400, "the body is not JSON");
    else if (body.kind != KIND_OBJECT)
        api_refuse(connection, 422, "the body must be an object");
    SCAN_EACH (entry, body) {
        const char *name = scan_text(entry.key, &arena);
        if (slice_lists(slice_of(names), ' ', slice_of(name)))
            emit_raw(params, name, entry.value.text);
    }
    return body.kind == KIND_OBJECT;
}

bool api_read_number(struct connection *connection, const char *name, struct number *number)
{
    struct arena *arena = &connection->exchange->arena;
    struct slice text = exchange_query(connection, arena_format(arena, "%s=", name));
    char *end = "";
    long long value = text.size ? strtoll(text.data, &end, 10) : 0;
    *number = (struct number){ value > 0 ? (uint64_t)value : 0, text.size };
    if (*end)
        api_refuse(connection, 400, arena_format(arena, "%s must be a whole number", name));
    return !*end;
}

void api_respond_ok(struct connection *connection, const struct answer *answer)
{
    if (api_check(connection, answer))
        exchange_respond(connection, 200, JSON_TYPE, answer->result.text);
}

void api_respond_created(struct connection *connection, const struct answer *answer)
{
    if (api_check(connection, answer))
        exchange_respond(connection, 201, JSON_TYPE, answer->result.text);
}

void api_respond_deleted(struct connection *connection, const struct answer *answer)
{
    if (api_check(connection, answer))
        exchange_respond(connection, 204, NULL, NO_SLICE);
}

struct words api_secrets(struct connection *connection)
{
    struct arena *arena = &connection->exchange->arena;
    const char *const values[] = {
        variable("ANTHROPIC_API_KEY"), variable("ANTHROPIC_AUTH_TOKEN"),
        variable("OPENAI_API_KEY"),    variable("GITHUB_TOKEN"),
        variable("GH_TOKEN"),          variable("API_KEY"),
        variable("SHOAL_API_KEY"),     arena_text(arena, connection->exchange->claim.token),
    };
    struct words secrets = { 0 };
    for (size_t index = 0; index < COUNT_OF(values); index++)
        if (slice_of(values[index]).size >= REDACTED_SIZE_MIN)
            words_add(&secrets, values[index], arena);
    return secrets;
}

const char *api_sandbox_name(struct connection *connection)
{
    return arena_format(&connection->exchange->arena, CONTAINER_PREFIX "%s", exchange_segment(connection, "id").data);
}
