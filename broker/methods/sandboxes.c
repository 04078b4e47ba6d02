/* Looking at sandboxes, ending them, and passing operations on to the provider actor. */
#include "broker/sandboxes.h"

#include "broker/actors.h"
#include "broker/cluster/errands.h"
#include "broker/methods/handlers.h"
#include "broker/nodes/placement.h"
#include "broker/render.h"
#include "common/clock.h"
#include "common/sandbox_files.h"
#include "providers/provider.h"

enum {
    KILL_PATIENCE_MS = 60000,
    LOGS_WAIT_MAX_MS = 60000,
    LOGS_ANSWER_MS = 30000,
};

static struct member *find_named(struct call *call)
{
    if (!call->args.name.size && !call->args.sandbox_id.size) {
        error_set(call->error, STATUS_INVALID_PARAMS, "Missing name");
        return NULL;
    }
    struct member *named = member_find(call->session, call->args.name);
    if (!call->args.name.size)
        TABLE_EACH (struct member, member, &call->session->members)
            named = slice_equals(member->sandbox_id, call->args.sandbox_id) ? member : named;
    if (named && named != call->session->orchestrator &&
        (!call->args.sandbox_id.size || slice_equals(named->sandbox_id, call->args.sandbox_id)))
        return named;
    if (!is_reserved(call->room->id) && !call->args.sandbox_id.size)
        return member_require(call->session, call->args.name, call->error);
    error_set(
        call->error, STATUS_NOT_FOUND, "there is no sandbox '%.*s'",
        SLICE_ARGS(slice_head(call->args.sandbox_id.size ? call->args.sandbox_id : call->args.name, NAME_SIZE_MAX)));
    return NULL;
}

/* The sandbox that the call names, if the caller may manage it: any for the API key, a descendant for an agent. */
static struct member *managed(struct call *call)
{
    struct member *member = find_named(call);
    if (member && !member_is_spawned(member))
        error_set(call->error, STATUS_UNSUPPORTED, "'%s' registered itself; Shoal runs no sandbox for it",
                  member->name.data);
    else if (member && call->peer->credential == CREDENTIAL_AGENT &&
             !member_descends_from(call->session, member, call->member))
        error_set(call->error, STATUS_FORBIDDEN, "'%s' is not one of your sub-agents", member->name.data);
    else
        return member;
    return NULL;
}

bool handle_sandbox_get(struct call *call)
{
    const struct member *member = managed(call);
    if (member)
        render_sandbox(member, call->result);
    return member;
}

static bool is_state(struct json name, struct arena *arena)
{
    return slice_lists(SLICE("creating running stopped terminated error"), ' ', scan_string(name, arena));
}

static bool is_in_state(const struct member *member, struct json states)
{
    struct slice state = slice_of(sandbox_state(member));
    bool is_wanted = states.kind <= KIND_NULL || scan_string_is(states, state);
    SCAN_EACH (entry, states)
        is_wanted |= scan_string_is(entry.value, state);
    return is_wanted;
}

bool handle_sandbox_list(struct call *call)
{
    uint64_t left = number_or(call->args.limit, UINT64_MAX);
    struct json given = call->args.payload;
    bool is_valid = given.kind <= KIND_NULL || given.kind == KIND_ARRAY || is_state(given, &call->arena);
    SCAN_EACH (entry, given)
        is_valid &= is_state(entry.value, &call->arena);
    if (!is_valid)
        return fail(call->error, STATUS_INVALID_PARAMS, "a state is creating, running, stopped, terminated or error");
    emit_open(call->result, "sandboxes", '[');
    TABLE_EACH (struct member, member, &call->session->members) {
        if (!left || !member_is_spawned(member) || !is_in_state(member, call->args.payload))
            continue;
        left--;
        emit_open(call->result, NULL, '{');
        render_sandbox(member, call->result);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    return true;
}

bool handle_kill(struct call *call)
{
    struct member *member = managed(call);
    if (!member)
        return false;
    TABLE_EACH (struct member, other, &call->session->members)
        if (other == member || member_descends_from(call->session, other, member))
            member_ask_stop(call->session, other, SLICE("killed"));
    if (!member_has_sandbox(member))
        return call_ok(call);
    if (!actor_check_reachable(call->broker, member->home, PROVIDER_ACTOR, call->error))
        return fail_within(call->error, "'%s' will be killed when one is", member->name.data);
    return call_wait(call, &call->room->waiting[CHANGE_AGENTS], KILL_PATIENCE_MS) ||
           fail(call->error, STATUS_TIMED_OUT, "'%s' has been told to die, but has not yet", member->name.data);
}

bool handle_destroy(struct call *call)
{
    return handle_kill(call) || (call->error->status == STATUS_NOT_FOUND && call_ok(call));
}

bool handle_logs(struct call *call)
{
    const struct member *member = managed(call);
    if (!member)
        return false;
    uint64_t wait_ms = lesser(call->args.wait.value, LOGS_WAIT_MAX_MS);
    BUFFER_AUTO struct buffer params = sandbox_identify(call->room, member);
    emit_number(&params, "offset", call->args.offset.value);
    emit_number(&params, "wait", wait_ms);
    emit_boolean(&params, "hasEnded", member->phase == PHASE_ENDED);
    bool is_kept = member->phase == PHASE_ENDED && sandbox_is_out_of_reach(call->broker, member->home);
    emit_boolean(&params, "isKept", is_kept);
    emit_close(&params, '}');
    return actor_forward_to(call, is_kept ? 0 : member->home, PROVIDER_ACTOR, "provider.logs", buffer_slice(&params),
                            wait_ms + LOGS_ANSWER_MS);
}

static bool operate(struct call *call, uint64_t node, struct buffer *params)
{
    struct nodes *nodes = call->broker->nodes;
    if (node & NODE_ATTACHED && !machine_shares_content(nodes, machine_at(nodes, node)))
        emit_boolean(params, "isApart", true);
    emit_string(params, "method", call->method->name);
    emit_raw(params, "request", call->envelope->params.text);
    emit_close(params, '}');
    return actor_forward_to(call, node, PROVIDER_ACTOR, "provider.operate", buffer_slice(params), JOB_PATIENCE_MS);
}

static bool operate_on(struct call *call, struct member *member)
{
    if (!member || !actor_check_reachable(call->broker, member->home, PROVIDER_ACTOR, call->error))
        return false;
    if (member->phase == PHASE_STARTING && call_wait(call, &call->room->waiting[CHANGE_AGENTS], JOB_PATIENCE_MS))
        return true;
    if (member->phase != PHASE_RUNNING)
        return fail(call->error, STATUS_WRONG_STATE, "the sandbox of '%s' is not running: its state is %s",
                    member->name.data, sandbox_state(member));
    BUFFER_AUTO struct buffer params = sandbox_identify(call->room, member);
    member->active_ms = call->session->now_ms;
    return operate(call, member->home, &params);
}

bool handle_operation(struct call *call)
{
    return operate_on(call, managed(call));
}

/* An agent that names no sandbox means its own. */
bool handle_own_operation(struct call *call)
{
    if (call->args.name.size || call->args.sandbox_id.size || call->member == call->session->orchestrator)
        return handle_operation(call);
    return member_is_spawned(call->member) ? operate_on(call, call->member)
                                           : fail(call->error, STATUS_UNSUPPORTED,
                                                  "Shoal runs no sandbox for you, so you have no workspace in one");
}

/* In any state, since the end of an exec can be asked for after that of its sandbox. */
bool handle_exec_stream(struct call *call)
{
    const struct member *member = managed(call);
    BUFFER_AUTO struct buffer params = member ? sandbox_identify(call->room, member) : (struct buffer){ 0 };
    return member && operate(call, member->home, &params);
}

/* The one that is named, or that has what is to be deleted; else this one. NULL on failure. */
static const struct machine *choose_shelf(struct call *call)
{
    struct slice wanted = scan_string(envelope_parameter(call->envelope, SLICE("node")), &call->arena);
    const char *id = scan_text(envelope_parameter(call->envelope, SLICE("id")), &call->arena);
    enum shelf shelf = slice_starts_with(call->method->name, SLICE("volume.")) ? SHELF_VOLUMES : SHELF_SNAPSHOTS;
    return wanted.data ? placement_find(call, wanted) : placement_find_holder(call, shelf, id) ?: call->broker->nodes->own;
}

/* Volumes and snapshots belong to one node. By default that is the broker which has the standalone sandboxes. */
bool handle_shelf_operation(struct call *call)
{
    struct room *room;
    if (!room_seek(call->peer, SLICE(STANDALONE_SESSION), &room, call->error) ||
        (call->broker->cluster && !room &&
         !room_reserve(call->broker, &call->peer->tenant, SLICE(STANDALONE_SESSION), call->error)))
        return false;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    const struct machine *machine = choose_shelf(call);
    return machine && operate(call, machine->id, &params);
}

bool handle_gc(struct call *call)
{
    BUFFER_AUTO struct buffer params = { 0 };
    if (!call->is_overdue)
        sandboxes_adopt(call->broker, call->args.dry_run.value, &params);
    return actor_forward(call, PROVIDER_ACTOR, "provider.sweep", buffer_slice(&params), JOB_PATIENCE_MS);
}

bool handle_provider_list(struct call *call)
{
    emit_open(call->result, "providers", '[');
    for (const struct provider *const *provider = providers; *provider; provider++)
        provider_describe(*provider, call->result);
    emit_close(call->result, ']');
    return true;
}
