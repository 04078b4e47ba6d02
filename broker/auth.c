#include "broker/auth.h"

#include "broker/cluster/errands.h"
#include "broker/logins.h"
#include "broker/tenants/accounts.h"
#include "broker/tenants/tokens.h"
#include "session/a2a/state.h"

static enum credential broker_credential(const struct peer *peer, struct slice token)
{
    const struct keyring *keyring = &peer->broker->keyring;
    if (peer->door->admits_actors && keyring_is_actor_token(keyring, token))
        return CREDENTIAL_ACTOR;
    return token.size && keyring_is_api_key(keyring, token) ? CREDENTIAL_API_KEY : CREDENTIAL_NONE;
}

struct tenant auth_tenant_of(const struct broker *broker, const struct claim *claim)
{
    struct slice token = claim->token;
    return claim->published.size ? claim->tenant : token_take_tenant(&broker->keyring, &token);
}

/* The operator's key and an open session's token are chosen by people. Every other is random. */
static bool is_guessable(const struct broker *broker, struct slice token)
{
    struct tenant tenant = token_take_tenant(&broker->keyring, &token);
    return token.size && tenant_is_operator(&tenant) && !token_is_derived(token);
}

bool auth_may_pass_on(const struct peer *peer, const struct claim *claim)
{
    const struct broker *broker = peer->broker;
    struct error ignored;
    return !is_guessable(broker, claim->token) ||
           (logins_check(peer, &ignored) &&
            (broker->settings.open_sessions || keyring_is_api_key(&broker->keyring, claim->token)));
}

static bool fail_unregistered(struct slice name, struct error *error)
{
    return fail(error, STATUS_UNAUTHORIZED, "Sandbox not registered: %.*s",
                SLICE_ARGS(slice_head(name, NAME_SIZE_MAX)));
}

static void take_seat(struct peer *peer, enum credential credential, struct room *room, struct member *member,
                      const struct claim *claim)
{
    peer->credential = credential;
    peer->is_orchestrator = claim->is_orchestrator && credential != CREDENTIAL_AGENT;
    peer_enter(peer, room, member);
}

static bool admit_creator(struct peer *peer, enum credential credential, const struct claim *claim, struct error *error)
{
    bool has_key = credential == CREDENTIAL_API_KEY, is_allowed = has_key || peer->broker->settings.open_sessions;
    if (!has_key && !tenant_is_operator(&peer->tenant))
        return fail(error, STATUS_UNAUTHORIZED, "Invalid token");
    if (!claim->may_create || (!is_allowed && !peer->door->is_socket))
        return fail(error, STATUS_UNAUTHORIZED, "Session not found");
    if (!is_allowed)
        return fail(error, STATUS_UNAUTHORIZED, "Session not found, and only the API key may create one");
    if (claim->name.size && !claim->is_registering)
        return fail_unregistered(claim->name, error);
    struct room *room =
        room_create(peer->broker, &peer->tenant, claim->session_id, has_key ? NO_SLICE : claim->token, error);
    if (room)
        take_seat(peer, has_key ? credential : CREDENTIAL_SESSION, room, room->session->orchestrator, claim);
    return room;
}

/* An agent's token fixes the name and the role, whatever the claim says. */
static bool admit_agent(struct peer *peer, struct room *room, const struct claim *claim, struct error *error)
{
    struct member *agent = keyring_find_agent(&peer->broker->keyring, room->session, claim->name, claim->token);
    if (!agent || agent->phase == PHASE_ENDED || is_reserved(room->id))
        return fail(error, STATUS_UNAUTHORIZED, "Invalid token");
    take_seat(peer, CREDENTIAL_AGENT, room, agent, claim);
    return true;
}

static enum credential caller_credential(const struct room *room, const struct claim *claim)
{
    const struct publication *publication =
        claim->published.size ? publication_find(room->session, claim->published) : NULL;
    if (!publication)
        return CREDENTIAL_NONE;
    if (!claim->token.size)
        return CREDENTIAL_VISITOR;
    return keyring_is_caller_token(&room->broker->keyring, publication->nonce, claim->token) ? CREDENTIAL_CALLER
                                                                                             : CREDENTIAL_NONE;
}

static bool admit_to_room(struct peer *peer, enum credential credential, struct room *room, const struct claim *claim,
                          struct error *error)
{
    struct session *session = room->session;
    credential = credential ?: caller_credential(room, claim);
    if (!claim->token.size && !credential)
        return fail(error, STATUS_UNAUTHORIZED, "Missing token for existing session");
    if (!room_check_usable(room, error))
        return false;
    if (!credential && !keyring_is_session_token(&peer->broker->keyring, session, claim->token))
        return admit_agent(peer, room, claim, error);
    bool is_named = claim->name.size && !claim->is_registering;
    struct member *member = is_named ? member_find(session, claim->name) : session->orchestrator;
    if (is_named && (!member || member == session->orchestrator))
        return fail_unregistered(claim->name, error);
    take_seat(peer, credential ?: CREDENTIAL_SESSION, room, member, claim);
    return true;
}

/* The claim's token no longer names its tenant. */
static bool admit_as(struct peer *peer, enum credential credential, const struct claim *claim, struct error *error)
{
    if (!claim->session_id.size && claim->protocol >= 2 && credential) {
        peer->credential = credential;
        return true;
    }
    if (!claim->session_id.size && claim->protocol >= 2)
        return fail(error, STATUS_UNAUTHORIZED, "Invalid token: without a session, only the API key is accepted");
    if (!claim->session_id.size)
        return fail(error, STATUS_INVALID_PARAMS, "Missing sessionId");
    struct room *room;
    if (!room_seek(peer, claim->session_id, &room, error))
        return false;
    return room ? admit_to_room(peer, credential, room, claim, error) : admit_creator(peer, credential, claim, error);
}

/* Leaves in `credential` what the token is without a session. */
static bool admit_in_tenant(struct peer *peer, struct claim claim, enum credential *credential, struct error *error)
{
    struct tenant named = token_take_tenant(&peer->broker->keyring, &claim.token);
    if (claim.token.size && !tenant_is(&named, &peer->tenant))
        return fail(error, STATUS_UNAUTHORIZED, "Invalid token");
    if (tenant_is_operator(&peer->tenant))
        return admit_as(peer, *credential = broker_credential(peer, claim.token), &claim, error);
    struct account *account = account_find(peer->broker, &peer->tenant, error);
    if (!account)
        return false;
    uint64_t key_number = account_find_key(peer->broker, account, claim.token);
    if (!key_number && !token_is_derived(claim.token) && !claim.published.size)
        return fail(error, STATUS_UNAUTHORIZED, "Invalid token");
    *credential = key_number ? CREDENTIAL_API_KEY : CREDENTIAL_NONE;
    /* First, so that nothing is made for a peer that is over the quota. */
    return account_admit(account, peer, key_number, error) && admit_as(peer, *credential, &claim, error);
}

static void note_failure(struct peer *peer, const struct claim *claim, bool is_known, struct error *error)
{
    if (error->status == STATUS_ELSEWHERE && !auth_may_pass_on(peer, claim))
        error_set(error, STATUS_UNAUTHORIZED, "Invalid token");
    errand_show_claim(peer, claim, error);
    /* An agent's token goes stale in the ordinary course of things. */
    if (error->status == STATUS_UNAUTHORIZED && !is_known && !token_is_derived(claim->token) &&
        logins_check(peer, error))
        logins_note_failure(peer, claim->token);
    account_release(peer);
    peer->tenant = OPERATOR;
}

bool auth_admit(struct peer *peer, const struct claim *claim, struct error *error)
{
    if (claim->protocol != 1 && claim->protocol != 2)
        return fail(error, STATUS_INVALID_PARAMS, "protocol must be 1 or 2");
    enum credential credential = CREDENTIAL_NONE;
    account_release(peer);
    peer->protocol = (uint8_t)claim->protocol;
    peer->tenant = auth_tenant_of(peer->broker, claim);
    if ((logins_check(peer, error) || !is_guessable(peer->broker, claim->token)) &&
        admit_in_tenant(peer, *claim, &credential, error))
        return true;
    note_failure(peer, claim, credential, error);
    return false;
}

/* A key needs no session for a method that has none, so one that it names need not exist. */
static bool names_needless_session(const struct call *call, struct claim claim)
{
    if (!call->method || !(call->method->flags & METHOD_GLOBAL))
        return false;
    struct tenant tenant = token_take_tenant(&call->broker->keyring, &claim.token);
    return !room_find(call->broker, &tenant, claim.session_id) &&
           (tenant_is_operator(&tenant) ? broker_credential(call->peer, claim.token) : !token_is_derived(claim.token));
}

bool auth_admit_call(struct call *call, struct claim claim)
{
    struct peer *peer = call->peer;
    claim.may_create = claim.is_registering = call->method && call->method->flags & METHOD_REGISTERS;
    claim.is_orchestrator = !claim.name.size;
    /* In a batch, a name that was not checked for session.register is checked for the request after it. */
    bool has_name = !claim.name.size || peer->serial || claim.is_registering || !peer->room;
    if (peer->credential && has_name)
        return true;
    peer_unseat(peer);
    if (names_needless_session(call, claim)) {
        claim.session_id = NO_SLICE;
        claim.protocol = 2;
    }
    return auth_admit(peer, &claim, call->error);
}
