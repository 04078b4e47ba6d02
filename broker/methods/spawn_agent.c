#include "broker/methods/spawn_agent.h"

#include "broker/adapters.h"
#include "broker/harness_member.h"
#include "broker/secrets.h"
#include "broker/tenants/rights.h"
#include "common/emit.h"
#include "common/redact.h"
#include "providers/gateway/gateway.h"
#include "session/turn.h"

struct request {
    const char *agent, *prices;
    struct json prompt, cost, collect, caller;
    struct number turns;
};

static const struct field request_fields[] = {
    { FIELD("agent", FIELD_TEXT, struct request, agent) },
    { FIELD("prompt", FIELD_ANY, struct request, prompt) },
    { FIELD("maxTurns", FIELD_NUMBER, struct request, turns) },
    { FIELD("maxCost", FIELD_ANY, struct request, cost) },
    { FIELD("tokenPrices", FIELD_TEXT, struct request, prices) },
    { FIELD("collect", FIELD_ARRAY, struct request, collect) },
    { FIELD("callerEnv", FIELD_OBJECT, struct request, caller) },
    { 0 },
};

bool spawn_agent_has_field(struct json key)
{
    return fields_find(request_fields, key);
}

static bool check_not_given(struct call *call, struct json params)
{
    SCAN_EACH (entry, params)
        if (entry.value.kind != KIND_NULL && spawn_agent_has_field(entry.key))
            return fail(call->error, STATUS_INVALID_PARAMS, "%.*s needs an adapter: add --agent",
                        SLICE_ARGS(entry.key.text));
    return true;
}

static bool check_request(struct call *call, const struct request *request)
{
    if (is_reserved(call->room->id))
        return fail(call->error, STATUS_UNSUPPORTED, "an agent needs a session");
    if (request->prompt.kind > KIND_NULL && (request->prompt.kind != KIND_STRING || request->prompt.text.size <= 2))
        return fail(call->error, STATUS_INVALID_PARAMS, "the prompt must be text, and not empty");
    if (request->prompt.text.size > call->session->limits->mailbox_bytes)
        return fail(call->error, STATUS_TOO_LARGE, "the prompt is larger than a mailbox (--max-mailbox-bytes)");
    if (scan_count(request->collect) > COLLECTED_MAX)
        return fail(call->error, STATUS_LIMIT_REACHED, "%d files may be collected", COLLECTED_MAX);
    SCAN_EACH (entry, request->collect)
        if (!path_stays_below(scan_text(entry.value, &call->arena)))
            return fail(call->error, STATUS_INVALID_PARAMS,
                        "collect takes the paths of files below the working directory, not %.*s",
                        SLICE_ARGS(slice_head(entry.value.text, 200)));
    return true;
}

/* A sub-agent's limits are no looser than its parent's. */
static void inherit_limits(const struct tally *parent, struct tally *tally)
{
    if (parent->turns_max && (!tally->turns_max || tally->turns_max > parent->turns_max))
        tally->turns_max = parent->turns_max;
    if (parent->cost_max && (!tally->cost_max || tally->cost_max > parent->cost_max))
        tally->cost_max = parent->cost_max;
}

static bool read_limits(struct call *call, const struct request *request, const struct adapter *adapter,
                        struct tally *tally)
{
    const char *price_list = request->prices ?: adapter->prices ?: adapter_is_planner(adapter) ? harness_default_prices(call) : NULL;
    uint64_t prices[3] = { 0 };
    bool has_cost = request->cost.kind > KIND_NULL;
    if ((price_list && !prices_read(price_list, prices, call->error)) ||
        (has_cost && !dollars_read_json(request->cost, &tally->cost_max, "maxCost", call->error)))
        return false;
    if ((has_cost && !tally->cost_max) || (request->turns.given && !request->turns.value))
        return fail(call->error, STATUS_INVALID_PARAMS, "a limit must be more than 0; leave it out for none");
    bool knows_cost = adapter_reports_cost(adapter) || (price_list && adapter_reports_tokens(adapter));
    tally->flags = TURN_DRIVEN | (adapter->steers ? TURN_STEERS : 0) | (knows_cost ? TURN_KNOWS_COST : 0);
    tally->turns_max = request->turns.value;
    tally->input_price = prices[0];
    tally->cached_price = prices[1];
    tally->output_price = prices[2];
    if (member_is_driven(call->member))
        inherit_limits(&call->member->turns.tally, tally);
    return knows_cost || !(tally->cost_max || call->session->orchestrator->turns.tally.cost_max) ||
           fail(call->error, STATUS_UNSUPPORTED, "a limit on cost cannot hold for %s, which reports %s", adapter->name,
                adapter_reports_tokens(adapter)
                    ? "tokens but no cost: add --token-prices INPUT,CACHED,OUTPUT, in dollars for a million tokens"
                    : "neither tokens nor cost");
}

static bool sets_variable(const struct plan *plan, struct slice name)
{
    for (size_t index = 0; index < plan->environment.count; index++) {
        struct slice entry = slice_of(plan->environment.items[index]);
        if (slice_equals(slice_split(&entry, '='), name))
            return true;
    }
    return false;
}

static struct secret *find_secret(struct plan *plan, struct slice name)
{
    for (size_t index = 0; index < plan->secret_count; index++)
        if (slice_is(name, plan->secrets[index].name))
            return &plan->secrets[index];
    return NULL;
}

/* An agent may not choose an upstream, so a sub-agent's key stays as its parent has it. */
static bool bind_keys(struct call *call, const struct adapter *adapter, struct json caller, struct plan *plan)
{
    bool has_way =
        !adapter->keys.count || adapter_is_planner(adapter) || plan->hosts.count || plan_has_host_network(plan);
    for (size_t index = 0; index < adapter->keys.count; index++) {
        struct slice url = slice_of(adapter->keys.items[index]), name = slice_split(&url, '@');
        struct secret *secret = find_secret(plan, name);
        has_way |= secret || sets_variable(plan, name);
        if (!secret || secret->upstream || call->peer->credential == CREDENTIAL_AGENT)
            continue;
        const char *variable = plan_url_variable(secret->name, &call->arena);
        const char *chosen = scan_text(scan_get(caller, variable), &call->arena);
        secret->upstream = *chosen ? chosen : url.data;
        if (!gateway_check_upstream(secret->upstream, call->error))
            return fail_within(call->error, "%s", *chosen ? variable : adapter->name);
    }
    return has_way || fail(call->error, STATUS_INVALID_PARAMS, "%s needs a key for its model: add --secret %.*s",
                           adapter->name, (int)strcspn(adapter->keys.items[0], "@"), adapter->keys.items[0]);
}

/* The prompt is stored in clear, as any message is. */
static struct slice redact_prompt(struct call *call, struct json prompt, const struct plan *plan,
                                  const struct plan *parent)
{
    struct words secrets =
        words_joined(plan_secret_values(plan, &call->arena), plan_secret_values(parent, &call->arena), &call->arena);
    return prompt.kind == KIND_STRING ? redact_json(secrets, prompt.text, &call->arena) : NO_SLICE;
}

/* The adapter goes into the plan, so that an agent keeps the one it began with if the configuration changes. */
static void describe(struct call *call, const struct request *request, const struct adapter *adapter, struct plan *plan)
{
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    emit_text(&json, "agent", adapter->name);
    emit_text(&json, "protocol", adapter->protocol);
    words_emit(words_joined(adapter->command, plan->command, &call->arena), "command", &json);
    words_emit(adapter->resume, "resume", &json);
    words_emit(adapter->budget, "budget", &json);
    words_emit(adapter->settings, "settings", &json);
    words_emit(adapter->state, "state", &json);
    emit_raw(&json, "collect", request->collect.text);
    emit_raw(&json, "PATH", scan_get(request->caller, "PATH").text);
    emit_raw(&json, "HOME", scan_get(request->caller, "HOME").text);
    emit_close(&json, '}');
    scan_document(slice_of(arena_text(&call->arena, buffer_slice(&json))), &plan->driven);
    plan->environment = words_joined(adapter->environment, plan->environment, &call->arena);
    plan->command = (struct words){ 0 };
    WORDS_ADD(&plan->command, &call->arena, "shoal-agent", "drive");
}

bool spawn_agent_prepare(struct call *call, struct json params, struct plan *plan, struct spawn *spawn)
{
    struct request request = { 0 };
    if (!fields_read(request_fields, params, &request, &call->arena, call->error))
        return false;
    if (!request.agent)
        return check_not_given(call, params);
    const struct adapter *adapter = adapter_find(&call->broker->settings.adapters, request.agent, call->error);
    struct plan parent = { 0 };
    bool is_sub_agent = call->peer->credential == CREDENTIAL_AGENT;
    if (!adapter || (is_sub_agent && !plan_unseal(call, call->member, &parent)) || !check_request(call, &request) ||
        !read_limits(call, &request, adapter, &spawn->tally) || !bind_keys(call, adapter, request.caller, plan))
        return false;
    /* An agent has no say in where the host's programs and the user's settings are looked for. */
    request.caller = is_sub_agent ? parent.driven : request.caller;
    if (!rights_include(call, GRANT_HOST_FILES))
        request.caller = (struct json){ 0 };
    spawn->prompt = redact_prompt(call, request.prompt, plan, &parent);
    describe(call, &request, adapter, plan);
    return !adapter_is_planner(adapter) || harness_check_member(call, plan);
}

void spawn_agent_describe(const struct plan *plan, struct buffer *out)
{
    if (!plan->driven.kind)
        return;
    emit_raw(out, "agent", scan_get(plan->driven, "agent").text);
    emit_raw(out, "collect", scan_get(plan->driven, "collect").text);
}
