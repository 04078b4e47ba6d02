#include "broker/methods/handlers.h"
#include "broker/render.h"
#include "broker/tenants/tokens.h"
#include "session/a2a/state.h"
#include "session/turn.h"

enum {
    WAIT_DEFAULT_MS = 30000,
};

bool handle_register(struct call *call)
{
    const struct member *member = member_register(call->session, call->args.name, call->args.sandbox_id, call->error);
    if (!member)
        return false;
    call_ok(call);
    if (call->peer->protocol >= 2)
        emit_text(call->result, "token", room_agent_token(call->room, member).text);
    return true;
}

bool handle_unregister(struct call *call)
{
    struct member *member = member_find(call->session, call->args.name);
    enum credential credential = call->peer->credential;
    if (credential == CREDENTIAL_AGENT && member != call->member)
        return fail(call->error, STATUS_FORBIDDEN, "an agent may unregister only itself");
    if (!member || member == call->session->orchestrator)
        return call_ok(call);
    if (member_is_spawned(member) && credential != CREDENTIAL_API_KEY)
        return fail(call->error, STATUS_FORBIDDEN, "unregistering a spawned agent takes the API key");
    if (member_has_sandbox(member))
        return fail(call->error, STATUS_FORBIDDEN, "'%s' still runs; kill it first", member->name.data);
    member_unregister(call->session, member);
    return call_ok(call);
}

bool handle_complete(struct call *call)
{
    struct slice status = call->args.status.data ? call->args.status : SLICE("success");
    if (call->member == call->session->orchestrator)
        return fail(call->error, STATUS_INVALID_PARAMS, "No sandbox name: only an agent can complete");
    if (!slice_is(status, "success") && !slice_is(status, "failure") && !slice_is(status, "cancelled"))
        return fail(call->error, STATUS_INVALID_PARAMS, "status must be success, failure or cancelled");
    member_complete(call->session, call->member, status, call->args.summary);
    return call_ok(call);
}

/* Without names: every agent, or for an agent its descendants if it may have any, and else all the others. */
static bool gather_awaited(struct call *call, struct buffer *members)
{
    if (!call->args.list.kind) {
        bool is_parent = call->member->flags & FLAG_MAY_SPAWN;
        TABLE_EACH (struct member, member, &call->session->members)
            if (member != call->session->orchestrator && member != call->member && !a2a_is_stand_in(member) &&
                (!is_parent || member_descends_from(call->session, member, call->member)))
                BUFFER_PUSH(members, member);
    }
    SCAN_EACH (entry, call->args.list) {
        if (entry.value.kind != KIND_STRING || BUFFER_COUNT(members, struct member *) == call->session->limits->agents)
            return fail(call->error, STATUS_INVALID_PARAMS,
                        "names must be strings, and no more than a session can have");
        struct member *member = member_require(call->session, scan_string(entry.value, &call->arena), call->error);
        if (!member)
            return false;
        BUFFER_PUSH(members, member);
    }
    return true;
}

bool handle_wait(struct call *call)
{
    BUFFER_AUTO struct buffer awaited = { 0 }, pending = { 0 };
    if (!gather_awaited(call, &awaited))
        return false;
    struct member **members = BUFFER_ITEMS(&awaited, struct member *);
    size_t count = BUFFER_COUNT(&awaited, struct member *);
    for (size_t index = 0; index < count; index++)
        if (!members[index]->completion.is_final)
            emit_string(&pending, NULL, members[index]->name);
    bool is_idle = pending.size && call->args.until_idle.value && team_is_idle(call->session, call->member);
    if (pending.size && !is_idle &&
        call_wait(call, &call->room->waiting[CHANGE_AGENTS], number_or(call->args.timeout, WAIT_DEFAULT_MS)))
        return true;
    emit_open(call->result, "completions", '[');
    for (size_t index = 0; index < count; index++)
        if (members[index]->completion.is_final)
            render_completion(members[index], NULL, call->result);
    emit_close(call->result, ']');
    emit_open(call->result, "pending", '[');
    buffer_append(call->result, buffer_slice(&pending));
    emit_close(call->result, ']');
    if (is_idle)
        emit_boolean(call->result, "idle", true);
    return true;
}
