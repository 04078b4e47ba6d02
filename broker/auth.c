#include "broker/auth.h"

#include "broker/cluster/errands.h"
#include "session/a2a/state.h"

static enum credential broker_credential(const struct peer *peer, struct slice token)
{
    const struct keyring *keyring = &peer->broker->keyring;
    if (peer->door->admits_actors && keyring_is_actor_token(keyring, token))
        return CREDENTIAL_ACTOR;
    return token.size && keyring_is_api_key(keyring, token) ? CREDENTIAL_API_KEY : CREDENTIAL_NONE;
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
    if (!claim->may_create || (!is_allowed && !peer->door->is_socket))
        return fail(error, STATUS_UNAUTHORIZED, "Session not found");
    if (!is_allowed)
        return fail(error, STATUS_UNAUTHORIZED, "Session not found, and only the API key may create one");
    if (claim->name.size && !claim->is_registering)
        return fail_unregistered(claim->name, error);
    struct room *room = room_create(peer->broker, claim->session_id, has_key ? NO_SLICE : claim->token, error);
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

bool auth_admit(struct peer *peer, const struct claim *claim, struct error *error)
{
    if (claim->protocol != 1 && claim->protocol != 2)
        return fail(error, STATUS_INVALID_PARAMS, "protocol must be 1 or 2");
    peer->protocol = (uint8_t)claim->protocol;
    enum credential credential = broker_credential(peer, claim->token);
    if (!claim->session_id.size && claim->protocol >= 2 && credential) {
        peer->credential = credential;
        return true;
    }
    if (!claim->session_id.size && claim->protocol >= 2)
        return fail(error, STATUS_UNAUTHORIZED, "Invalid token: without a session, only the API key is accepted");
    if (!claim->session_id.size)
        return fail(error, STATUS_INVALID_PARAMS, "Missing sessionId");
    struct room *room;
    if (!room_seek(peer, claim->session_id, &room, error)) {
        errand_show_claim(peer, claim, error);
        return false;
    }
    return room ? admit_to_room(peer, credential, room, claim, error) : admit_creator(peer, credential, claim, error);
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
    if (call->method && call->method->flags & METHOD_GLOBAL && !room_find(call->broker, claim.session_id) &&
        broker_credential(peer, claim.token)) {
        claim.session_id = NO_SLICE;
        claim.protocol = 2;
    }
    return auth_admit(peer, &claim, call->error);
}
