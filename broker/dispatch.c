/* The one gate between every door and every handler. */
#include "broker/cluster/errands.h"
#include "broker/secrets.h"
#include "broker/tenants/rights.h"
#include "common/sandbox_files.h"
#include "session/turn.h"

static bool authenticate(struct call *call)
{
    struct peer *peer = call->peer;
    bool is_auth = call->method && call->method->flags & METHOD_AUTHENTICATES;
    if (peer->door->admit && !peer->door->admit(peer, call)) {
        peer->refusal = call->error->status;
        return false;
    }
    if (!peer->credential && !is_auth)
        return fail(call->error, STATUS_UNAUTHORIZED, "Must authenticate first (session.auth)");
    if (!call->method || (is_auth && peer->credential && !peer->has_lost_reply))
        return fail(call->error, STATUS_UNKNOWN_METHOD, "Method not found: %.*s",
                    SLICE_ARGS(slice_head(scan_string(call->envelope->method, &call->arena), 100)));
    return true;
}

static bool authorize(struct call *call)
{
    const struct method *method = call->method;
    const struct peer *peer = call->peer;
    if (method->callers & peer->credential || method->flags & METHOD_AUTHENTICATES)
        return true;
    if (method->callers & CALLER_SPAWNER && peer->credential == CREDENTIAL_AGENT &&
        peer->seat->member->flags & FLAG_MAY_SPAWN)
        return true;
    const char *needed = method->callers & CALLER_SPAWNER       ? "the API key, or an agent that was granted spawn"
                         : method->callers & CREDENTIAL_SESSION ? "the API key or the session token"
                         : method->callers & CREDENTIAL_API_KEY ? "the API key"
                         : method->callers & CREDENTIAL_BROKER  ? "another broker"
                                                                : "an actor's token";
    return fail(call->error, STATUS_FORBIDDEN, "%s takes %s", method->name.data, needed);
}

static bool bind_arguments(struct call *call)
{
    const struct envelope *envelope = call->envelope;
    const struct field *fields = call->method->parameters;
    if (envelope->params.kind == KIND_ARRAY && scan_count(envelope->params))
        return fail(call->error, STATUS_INVALID_PARAMS, "params must be an object: parameters go by name");
    if (envelope->parameter_count > PARAMETERS_MAX)
        return fail(call->error, STATUS_INVALID_PARAMS, "a request may have %d parameters", PARAMETERS_MAX);
    for (size_t index = 0; index < envelope->parameter_count; index++) {
        const struct parameter *parameter = &envelope->parameters[index];
        const struct field *field = fields_find(fields, parameter->key);
        call->has_other_parameters |= !field;
        if (field && !field_store(field, parameter->value, &call->args, &call->arena, call->error))
            return false;
    }
    return fields_check_required(fields, &call->args, call->error);
}

/* An actor makes a reserved session by writing to it, and the API key that of the standalone sandboxes by using it. */
static bool may_change_reserved(const struct call *call, struct slice id)
{
    if (call->peer->credential == CREDENTIAL_ACTOR)
        return is_reserved(id) && call->method->flags & METHOD_WRITES;
    return call->method->flags & METHOD_STANDS_ALONE && slice_is(id, STANDALONE_SESSION);
}

/* The caller's own session. Under protocol 2, a caller with rights to all of them may name another. */
static struct room *choose_room(struct call *call)
{
    const struct peer *peer = call->peer;
    struct slice id = NO_SLICE;
    if (call->has_other_parameters && peer->protocol >= 2)
        id = scan_string(envelope_parameter(call->envelope, SLICE("sessionId")), &call->arena);
    if (peer->room && (!id.data || slice_equals(id, peer->room->id)))
        return peer->room;
    struct room *room = NULL;
    if (!id.data && call->method->flags & METHOD_STANDS_ALONE)
        id = SLICE(STANDALONE_SESSION);
    if (!id.data)
        error_set(call->error, STATUS_INVALID_PARAMS, "Missing sessionId");
    else if (!(peer->credential & (CREDENTIAL_API_KEY | CREDENTIAL_ACTOR)))
        error_set(call->error, STATUS_FORBIDDEN, "this token is for another session");
    else if (!room_seek(call->peer, id, &room, call->error))
        return NULL;
    else if (!room && may_change_reserved(call, id))
        room = room_reserve(call->broker, &peer->tenant, id, call->error);
    else if (!room)
        error_set(call->error, STATUS_NOT_FOUND, "Session not found");
    return room;
}

/* Looking at an empty mailbox and moving on is a heartbeat, and no work. */
static bool attend_to_sandbox(struct call *call)
{
    struct member *member = call->member;
    unsigned flags = call->method->flags;
    bool is_work =
        (flags & METHOD_WRITES && !(flags & METHOD_POLLS)) || call->args.wait.value || call->args.timeout.value;
    /* A driver is always waiting for news, so only its turns count. */
    if (member_is_driven(member) ? member_is_in_turn(member) : is_work)
        member->active_ms = call->session->now_ms;
    return !(flags & METHOD_WRITES && member->flags & FLAG_HAS_SECRETS && member_has_sandbox(member)) ||
           secrets_redact(call, member);
}

static bool enter_session(struct call *call)
{
    struct room *room = choose_room(call);
    if (!room || !room_check_usable(room, call->error))
        return false;
    if (is_reserved(room->id) && call->method->flags & METHOD_WRITES && !may_change_reserved(call, room->id))
        return fail(call->error, STATUS_FORBIDDEN, "session '%s' is the broker's own; it can only be read",
                    room->id.data);
    call->room = room;
    call->session = room_session(room);
    call->member = room == call->peer->room ? call->peer->seat->member : call->session->orchestrator;
    if (call->session->closed_ms && call->method->flags & METHOD_NEEDS_OPEN)
        return fail(call->error, STATUS_SESSION_CLOSED, "session '%s' is closed; it can only be read", room->id.data);
    return !member_is_spawned(call->member) || attend_to_sandbox(call);
}

bool call_dispatch(struct call *call)
{
    call->method = method_find(call->envelope->method);
    if (!authenticate(call) || !authorize(call) ||
        (!tenant_is_operator(&call->peer->tenant) && !rights_check_call(call)) || !bind_arguments(call))
        return false;
    unsigned flags = call->method->flags;
    if (flags & METHOD_WRITES && call->broker->is_stopping)
        return fail(call->error, STATUS_STORE_UNAVAILABLE, "the broker is stopping");
    if (flags & METHOD_WRITES &&
        !(flags & METHOD_GROWS ? store_check_growable : store_check_writable)(&call->broker->store, call->error))
        return false;
    return (flags & METHOD_GLOBAL || enter_session(call)) && call->method->run(call);
}
