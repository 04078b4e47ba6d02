/* Publishing an agent, and adding a remote one. The methods of tasks are in a2a_tasks.c. */
#include "broker/actors.h"
#include "broker/methods/a2a_tasks.h"
#include "broker/methods/rows.h"
#include "broker/tenants/tokens.h"
#include "common/actor_http.h"
#include "common/encoding.h"
#include "session/a2a/forms.h"
#include "session/a2a/published.h"
#include "session/a2a/remote.h"
#include "session/harness/harness_actor.h"

enum {
    TIMEOUT_DEFAULT_MS = 24 * 60 * 60 * 1000,
    TOKEN_SIZE_MAX = 8192,
    CARD_WAIT_MS = 60000,
    CALLER = LEAD | CREDENTIAL_CALLER,
    VISITOR = CALLER | CREDENTIAL_VISITOR,
    PARTY = CALLER | CREDENTIAL_AGENT, /* To a task. */
};

/* A server decodes a path and resolves its dots before any route sees it. */
static bool check_segment(struct slice segment, struct error *error)
{
    return !(memchr(segment.data, '/', segment.size) || slice_is(segment, ".") || slice_is(segment, "..")) ||
           fail(error, STATUS_INVALID_PARAMS, "'%.*s' cannot be part of a URL's path", SLICE_ARGS(segment));
}

static const char *url_of(struct call *call, const struct publication *publication)
{
    const char *public_url = call->broker->settings.public_url;
    struct slice origin =
        call->args.url.size && !public_url ? call->args.url : slice_of(public_url ?: call->broker->url);
    return arena_format(&call->arena, "%.*s/a2a/%s/%s", SLICE_ARGS(origin),
                        http_escape(room_label(call->room, &call->arena), &call->arena),
                        http_escape(publication->entry.key, &call->arena));
}

/* With the slash, a client that resolves the card's path against it keeps the last segment. */
static void emit_publication(struct call *call, const struct publication *publication)
{
    emit_string(call->result, "name", publication->entry.key);
    emit_text(call->result, "url", arena_format(&call->arena, "%s/", url_of(call, publication)));
}

static bool handle_publish_agent(struct call *call)
{
    const struct arguments *args = &call->args;
    const struct publication *earlier = publication_find(call->session, args->name);
    char nonce[33];
    random_hex(nonce, sizeof nonce - 1);
    struct publication wanted = { { args->name }, slice_of(nonce), SLICE("{}"), TIMEOUT_DEFAULT_MS };
    if (earlier) {
        wanted.nonce = args->create.value ? wanted.nonce : slice_of(arena_text(&call->arena, earlier->nonce));
        wanted.card = slice_of(arena_text(&call->arena, earlier->card));
        wanted.timeout_ms = earlier->timeout_ms;
    }
    wanted.card = args->payload.kind ? args->payload.text : wanted.card;
    wanted.timeout_ms = args->timeout.value ?: wanted.timeout_ms;
    if (!name_check(args->name, "name", call->error) || !check_segment(args->name, call->error) ||
        !check_segment(call->room->id, call->error) || !a2a_check_card(args->payload, call->error) ||
        !publication_set(call->session, &wanted, call->error))
        return false;
    emit_publication(call, publication_find(call->session, args->name));
    emit_text(call->result, "token",
              token_for(&call->room->tenant, keyring_caller_token(&call->broker->keyring, wanted.nonce)).text);
    return true;
}

static bool handle_unpublish_agent(struct call *call)
{
    if (!a2a_require_publication(call))
        return false;
    publication_remove(call->session, call->args.name);
    return call_ok(call);
}

static bool handle_card(struct call *call)
{
    const struct publication *publication = a2a_require_publication(call);
    if (publication)
        a2a_emit_card(publication, url_of(call, publication), call->result);
    return publication;
}

static bool check_token(struct slice token, struct error *error)
{
    bool is_fit = token.size <= TOKEN_SIZE_MAX;
    for (size_t index = 0; is_fit && index < token.size; index++)
        is_fit = token.data[index] > ' ' && token.data[index] < 0x7f;
    return is_fit ||
           fail(error, STATUS_INVALID_PARAMS, "token must be at most %d visible ASCII characters", TOKEN_SIZE_MAX);
}

/* The actor reads the card, and then calls actor.a2aJoin. */
static bool handle_add(struct call *call)
{
    const struct arguments *args = &call->args;
    BUFFER_AUTO struct buffer params = { 0 };
    if (!check_token(args->token, call->error) || (!a2a_remote_member(call->session, args->name) &&
                                                   !member_check_joinable(call->session, args->name, 0, call->error)))
        return false;
    emit_open(&params, NULL, '{');
    emit_string(&params, "sessionId", call->room->id);
    emit_string(&params, "name", args->name);
    emit_string(&params, "url", args->url);
    emit_string_if(&params, "token", args->token);
    emit_number(&params, "timeoutMs", args->timeout.value ?: TIMEOUT_DEFAULT_MS);
    emit_close(&params, '}');
    return actor_forward(call, HARNESS_ACTOR, "a2a.addRemote", buffer_slice(&params), CARD_WAIT_MS);
}

static bool handle_join(struct call *call)
{
    BUFFER_AUTO struct buffer sealed = { 0 };
    const struct arguments *args = &call->args;
    if (args->token.size)
        keyring_seal(&call->broker->keyring, args->token, &sealed);
    struct a2a_remote wanted = { { args->name }, args->payload.text, buffer_slice(&sealed), args->timeout.value };
    return a2a_remote_set(call->session, &wanted, call->error) && call_ok(call);
}

static void emit_publications(struct call *call, const struct a2a *a2a)
{
    TABLE_EACH (struct publication, publication, &a2a->publications) {
        size_t count = 0;
        LIST_EACH (struct a2a_task, task, &a2a->open_tasks, open)
            count += slice_equals(task->agent, publication->entry.key);
        emit_open(call->result, NULL, '{');
        emit_publication(call, publication);
        emit_text(call->result, "kind", "published");
        emit_number(call->result, "pending", count);
        emit_close(call->result, '}');
    }
}

static void emit_remotes(struct call *call, const struct a2a *a2a)
{
    TABLE_EACH (struct a2a_remote, remote, &a2a->remotes) {
        const struct member *member = a2a_remote_member(call->session, remote->entry.key);
        if (!member)
            continue;
        emit_open(call->result, NULL, '{');
        emit_string(call->result, "name", remote->entry.key);
        emit_raw(call->result, "url", scan_get((struct json){ remote->endpoint, KIND_OBJECT }, "url").text);
        emit_text(call->result, "kind", "remote");
        emit_number(call->result, "pending", member->mailbox.count - member->mailbox.lanes[LANE_PARKED].count);
        emit_string_if(call->result, "lastError", remote->last_error);
        emit_close(call->result, '}');
    }
}

static bool handle_list_agents(struct call *call)
{
    emit_open(call->result, "agents", '[');
    if (call->session->a2a) {
        emit_publications(call, call->session->a2a);
        emit_remotes(call, call->session->a2a);
    }
    emit_close(call->result, ']');
    return true;
}

#define NAME NEED(STRING("name", name))
#define ORIGIN MAY(STRING("origin", url))
#define OBJECT(name) FIELD(name, FIELD_OBJECT, struct arguments, payload)

/* clang-format off */
const struct method a2a_methods[] = {
    ROW("a2a.publish", handle_publish_agent, KEY, CHANGES,
        NAME, ORIGIN, MAY(OBJECT("card")), MAY(NUMBER("timeoutMs", timeout)), MAY(FLAG("newToken", create))),
    ROW("a2a.unpublish", handle_unpublish_agent, KEY, WRITES, NAME),
    ROW("a2a.card", handle_card, VISITOR, READS, NAME, ORIGIN),
    ROW("a2a.add", handle_add, KEY, CHANGES,
        NAME, NEED(STRING("url", url)), MAY(STRING("token", token)), MAY(NUMBER("timeoutMs", timeout))),
    ROW("a2a.list", handle_list_agents, KEY, READS, ORIGIN),
    ROW("actor.a2aJoin", handle_join, ACTOR, CHANGES,
        NAME, NEED(OBJECT("endpoint")), MAY(STRING("token", token)), NEED(NUMBER("timeoutMs", timeout))),

    ROW("a2a.sendMessage", a2a_handle_send, CALLER, WRITES | METHOD_GROWS,
        NAME, NEED(OBJECT("request")), MAY(NUMBER("wait", wait))),
    ROW("a2a.getTask", a2a_handle_get, PARTY, READS, NAME, NEED(OBJECT("request"))),
    ROW("a2a.listTasks", a2a_handle_list, PARTY, READS, NAME, MAY(OBJECT("request"))),
    ROW("a2a.cancelTask", a2a_handle_cancel, CALLER, WRITES, NAME, NEED(OBJECT("request"))),
    ROW("a2a.subscribe", a2a_handle_subscribe, CALLER, READS, NAME, NEED(OBJECT("request"))),
    ROW("a2a.updates", a2a_handle_updates, CALLER, READS,
        NAME, NEED(STRING("id", key)), NEED(NUMBER("after", after)), MAY(NUMBER("wait", wait))),
    { 0 },
};
/* clang-format on */
