/* Starting sandboxes. All those of one call are checked first and stored together, so none starts before the rest. */
#include <inttypes.h>

#include "broker/actors.h"
#include "broker/methods/handlers.h"
#include "broker/methods/services.h"
#include "broker/methods/spawn_agent.h"
#include "broker/nodes/placement.h"
#include "broker/render.h"
#include "broker/sandboxes.h"
#include "broker/secrets.h"
#include "broker/tenants/quotas.h"
#include "broker/tenants/rights.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "providers/provider.h"

#define TIME_MAX_MS (1ull << 46)

enum {
    RESTARTS_DEFAULT = 3,
    IDLE_MIN_MS = 1000,
    GENERATIONS_MAX = 8,
    /* Each agent stores its own copy of the command and environment. */
    PLAN_BYTES_MAX = 64 << 20,
};

enum purpose {
    ONE_AGENT,
    TEAM,
    BARE_SANDBOX, /* It needs neither a name nor a command. */
    FOR_BROKER,   /* Its plan may have the members that no caller can give. */
};

struct request {
    struct slice name, restart, session_id, node;
    const char *provider;
    struct number count, timeout, idle, restarts;
    struct json grants, services;
};

static const struct field request_fields[] = {
    { FIELD("name", FIELD_STRING, struct request, name) },
    { FIELD("idleTimeoutMs", FIELD_NUMBER, struct request, idle) },
    { FIELD("provider", FIELD_TEXT, struct request, provider) },
    { FIELD("node", FIELD_STRING, struct request, node) },
    { FIELD("count", FIELD_NUMBER, struct request, count) },
    { FIELD("timeoutMs", FIELD_NUMBER, struct request, timeout) },
    { FIELD("restart", FIELD_STRING, struct request, restart) },
    { FIELD("maxRestarts", FIELD_NUMBER, struct request, restarts) },
    { FIELD("grants", FIELD_ARRAY, struct request, grants) },
    { FIELD("services", FIELD_ARRAY, struct request, services) },
    { FIELD("sessionId", FIELD_STRING, struct request, session_id) },
    { 0 },
};

/* A parameter that is not understood could be a limit or a protection, so it is never ignored. */
static bool check_understood(struct call *call, struct json params)
{
    SCAN_EACH (entry, params)
        if (entry.value.kind != KIND_NULL && !fields_find(request_fields, entry.key) && !plan_has_field(entry.key) &&
            !spawn_agent_has_field(entry.key))
            return fail(call->error, STATUS_UNSUPPORTED, "no provider of this broker supports %.*s",
                        SLICE_ARGS(slice_head(entry.key.text, 100)));
    return true;
}

static bool read_policy(struct call *call, const struct request *request, struct spawn *spawn)
{
    SCAN_EACH (entry, request->grants) {
        if (!scan_string_is(entry.value, SLICE("spawn")))
            return fail(call->error, STATUS_INVALID_PARAMS, "the only grant is \"spawn\"");
        spawn->may_spawn = true;
    }
    bool restarts = slice_is(request->restart, "on-failure");
    if (!restarts && request->restart.data && !slice_is(request->restart, "never"))
        return fail(call->error, STATUS_INVALID_PARAMS, "restart must be never or on-failure");
    if (request->count.given && (!request->count.value || request->count.value > call->session->limits->agents))
        return fail(call->error, STATUS_INVALID_PARAMS, "count must be from 1 to %" PRIu64,
                    call->session->limits->agents);
    if (request->idle.value && request->idle.value < IDLE_MIN_MS)
        return fail(call->error, STATUS_INVALID_PARAMS, "the idle timeout must be at least 1 s");
    if (spawn->may_spawn && is_reserved(call->room->id))
        return fail(call->error, STATUS_UNSUPPORTED,
                    "a sandbox outside a session cannot reach the broker, so it takes no grants");
    spawn->idle_ms = lesser(request->idle.value, TIME_MAX_MS);
    spawn->attempts_max = 1 + (restarts ? number_or(request->restarts, RESTARTS_DEFAULT) : 0);
    spawn->deadline_ms =
        request->timeout.value ? call->session->now_ms + lesser(request->timeout.value, TIME_MAX_MS) : 0;
    return true;
}

/* A sub-agent gets no more isolation waived, files or time than the agent that starts it has. */
static bool confine(struct call *call, const struct provider *provider, struct plan *plan, struct spawn *spawn)
{
    const struct member *parent = call->member;
    size_t generations = 1;
    for (const struct member *line = parent;
         generations < GENERATIONS_MAX && (line = member_find(call->session, line->parent));)
        generations++;
    if (generations == GENERATIONS_MAX)
        return fail(call->error, STATUS_LIMIT_REACHED, "sub-agents may be %d generations deep", GENERATIONS_MAX - 1);
    spawn->parent = parent->name;
    if (parent->deadline_ms)
        spawn->deadline_ms = lesser(spawn->deadline_ms ?: CLOCK_NEVER, parent->deadline_ms);
    if (!(provider_find(parent->provider.data)->capabilities & CAN_ISOLATE))
        return true;
    if (!slice_is(parent->provider, provider->name))
        return fail(call->error, STATUS_FORBIDDEN, "a sandboxed agent may use only its own provider, not %s",
                    provider->name);
    struct plan own;
    return plan_unseal(call, parent, &own) && plan_confine(plan, &own, call->error);
}

static void describe(struct call *call, const struct provider *provider, const struct plan *plan, struct spawn *spawn)
{
    BUFFER_AUTO struct buffer description = { 0 };
    emit_open(&description, NULL, '{');
    plan_describe(plan, &description);
    spawn_agent_describe(plan, &description);
    spawn->description = slice_of(arena_text(&call->arena, slice_after(buffer_slice(&description), 1)));
    spawn->provider = slice_of(provider->name);
    spawn->plan = plan_seal(call, plan);
    spawn->has_secrets = plan->secret_count;
    spawn->has_workspace = plan->workspace.name;
    spawn->has_no_command = !plan->command.count;
}

/* A standalone sandbox that has ended is kept for its logs, but only until its name or its seat is wanted. */
static void make_room(struct call *call, struct slice name, size_t joining)
{
    struct session *session = call->session;
    TABLE_EACH (struct member, member, &session->members)
        if (member->phase == PHASE_ENDED &&
            (slice_equals(member->name, name) || session->members.count + joining > session->limits->agents))
            member_unregister(session, member);
}

static bool add_spawn(struct call *call, struct spawn spawn, struct buffer *spawns)
{
    char *id = arena_zeroed(&call->arena, SANDBOX_ID_SIZE + 1);
    random_hex(id, SANDBOX_ID_SIZE);
    spawn.sandbox_id = slice_of(id);
    spawn.name = spawn.name.data ? spawn.name : spawn.sandbox_id;
    size_t count = BUFFER_COUNT(spawns, struct spawn), plan_bytes = spawn.plan.size + spawn.prompt.size;
    for (size_t index = 0; index < count; index++) {
        const struct spawn *other = &BUFFER_ITEMS(spawns, struct spawn)[index];
        if (slice_equals(other->name, spawn.name))
            return fail(call->error, STATUS_NAME_IN_USE, "two agents are named '%.*s'", SLICE_ARGS(spawn.name));
        plan_bytes += other->plan.size + other->prompt.size;
    }
    if (plan_bytes > PLAN_BYTES_MAX)
        return fail(call->error, STATUS_LIMIT_REACHED,
                    "the agents' commands, prompts and environments pass %d bytes in all", PLAN_BYTES_MAX);
    if (is_reserved(call->room->id))
        make_room(call, spawn.name, count);
    BUFFER_PUSH(spawns, spawn);
    return member_check_joinable(call->session, spawn.name, count, call->error);
}

static bool prepare(struct call *call, struct json params, enum purpose purpose, struct buffer *spawns)
{
    struct request request = { 0 };
    struct spawn spawn = { 0 };
    struct plan plan;
    if (!fields_read(request_fields, params, &request, &call->arena, call->error) ||
        !plan_read(params, &plan, &call->arena, call->error) ||
        (purpose != FOR_BROKER && !check_understood(call, params)) || !read_policy(call, &request, &spawn))
        return false;
    if (purpose != BARE_SANDBOX &&
        (!request.name.size || (!plan.command.count && scan_get(params, "agent").kind <= KIND_NULL)))
        return fail(call->error, STATUS_INVALID_PARAMS, "Missing %s", request.name.size ? "command" : "name");
    bool is_sub_agent = call->peer->credential == CREDENTIAL_AGENT;
    const struct provider *provider = provider_choose(request.provider
                                                          ?: is_sub_agent ? call->member->provider.data
                                                                          : NULL,
                                                      &plan, call->error);
    if (!provider || (is_sub_agent && !confine(call, provider, &plan, &spawn)) ||
        !spawn_bind_services(call, request.services, &plan) || !spawn_agent_prepare(call, params, &plan, &spawn))
        return false;
    size_t count = BUFFER_COUNT(spawns, struct spawn) + number_or(request.count, 1);
    if (!rights_check_sandbox(call, provider, &plan) ||
        !quota_check_more(call->broker, &call->peer->tenant, QUOTA_SANDBOXES, count, call->error))
        return false;
    describe(call, provider, &plan, &spawn);
    for (uint64_t number = 1; number <= number_or(request.count, 1); number++) {
        spawn.name = request.name;
        if (request.count.value > 1 && request.name.data)
            spawn.name = slice_of(arena_format(&call->arena, "%.*s-%" PRIu64, SLICE_ARGS(request.name), number));
        if (!placement_choose(call, provider, &plan, request.node, !spawns->size, &spawn.home) ||
            !add_spawn(call, spawn, spawns))
            return false;
    }
    return true;
}

/* The call's progress holds the serials of its agents: the first in the high half, and how many in the low. */
static bool is_of_call(const struct call *call, const struct member *member)
{
    return member->serial - (call->progress >> 32) < (call->progress & UINT32_MAX);
}

static bool start(struct call *call, enum purpose purpose)
{
    BUFFER_AUTO struct buffer spawns = { 0 };
    if (purpose != TEAM && !prepare(call, call->envelope->params, purpose, &spawns))
        return false;
    size_t position = 0;
    SCAN_EACH (entry, call->args.list) {
        if (!prepare(call, entry.value, purpose, &spawns)) {
            buffer_format(&call->details, ",\"index\":%zu", position);
            return false;
        }
        position++;
    }
    size_t count = BUFFER_COUNT(&spawns, struct spawn);
    if (!count)
        return fail(call->error, STATUS_INVALID_PARAMS, "agents must not be empty");
    call->progress = (call->session->last_member_serial + 1) << 32 | count;
    for (size_t index = 0; index < count; index++)
        member_spawn(call->session, &BUFFER_ITEMS(&spawns, struct spawn)[index]);
    return true;
}

/* Of a sandbox that has ended already, only its events tell. */
static const char *warning_about(struct call *call, const struct member *member)
{
    const struct provider *provider = provider_find(member->provider.data);
    struct plan plan;
    return provider && provider->capabilities & CAN_RUN_REMOTELY && member_has_sandbox(member) &&
                   plan_unseal(call, member, &plan)
               ? provider_warning(provider, &plan, &call->arena)
               : NULL;
}

static bool report(struct call *call, enum purpose purpose)
{
    BUFFER_AUTO struct buffer agents = { 0 };
    const char *warning = NULL;
    TABLE_EACH (struct member, member, &call->session->members) {
        if (!is_of_call(call, member))
            continue;
        if (member_never_ran(member))
            return fail(call->error, member->is_unsupported ? STATUS_UNSUPPORTED : STATUS_SPAWN_FAILED,
                        "cannot start '%s': %s", member->name.data, member->completion.summary.data);
        if (!agents.size && purpose == BARE_SANDBOX) {
            render_sandbox(member, call->result);
        } else if (!agents.size) {
            emit_string(call->result, "name", member->name);
            emit_string(call->result, "sandboxId", member->sandbox_id);
        }
        warning = warning ?: warning_about(call, member);
        emit_open(&agents, NULL, '{');
        emit_string(&agents, "name", member->name);
        emit_string(&agents, "sandboxId", member->sandbox_id);
        emit_close(&agents, '}');
    }
    emit_string_if(call->result, "warning", slice_of(warning));
    if ((call->progress & UINT32_MAX) > 1) {
        emit_open(call->result, "agents", '[');
        buffer_append(call->result, buffer_slice(&agents));
        emit_close(call->result, ']');
    }
    return true;
}

static bool spawn_and_wait(struct call *call, enum purpose purpose)
{
    if (!actor_check_attached(call->broker, PROVIDER_ACTOR, call->error) ||
        (!call->progress && !spawn_look_up_services(call)))
        return false;
    if (call->waitlist)
        return true;
    if (!call->progress && !start(call, purpose))
        return false;
    TABLE_EACH (struct member, member, &call->session->members)
        if (is_of_call(call, member) && member->phase == PHASE_STARTING && member->attempt == 1)
            return call_wait(call, &call->room->waiting[CHANGE_AGENTS], JOB_PATIENCE_MS) ||
                   fail(call->error, STATUS_TIMED_OUT, "'%s' is still starting", member->name.data);
    return report(call, purpose);
}

bool spawn_for_broker(struct call *call, struct json params)
{
    BUFFER_AUTO struct buffer spawns = { 0 };
    return prepare(call, params, FOR_BROKER, &spawns) &&
           member_spawn(call->session, BUFFER_ITEMS(&spawns, struct spawn));
}

bool handle_spawn(struct call *call)
{
    return spawn_and_wait(call, ONE_AGENT);
}

bool handle_spawn_team(struct call *call)
{
    return spawn_and_wait(call, TEAM);
}

bool handle_sandbox_create(struct call *call)
{
    return spawn_and_wait(call, BARE_SANDBOX);
}
