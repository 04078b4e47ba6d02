#include "broker/methods/services.h"

#include "broker/actors.h"
#include "broker/methods/rows.h"
#include "broker/sandboxes.h"
#include "broker/secrets.h"
#include "common/encoding.h"
#include "providers/services/binding.h"

struct json member_services(const struct member *member, struct arena *arena)
{
    struct slice text = slice_of(arena_format(arena, "{%.*s}", SLICE_ARGS(member->description)));
    return scan_get((struct json){ text, KIND_OBJECT }, "services");
}

/* A wish that cannot be read is left for spawn_bind_services, whose error says which agent of a team it is about. */
static void gather_names(struct call *call, struct json agent, struct words *names)
{
    struct binding wanted;
    struct error ignored;
    if (scan_count(scan_get(agent, "services")) > SERVICES_MAX)
        return;
    SCAN_EACH (wish, scan_get(agent, "services"))
        if (binding_read_wish(wish.value, &wanted, &call->arena, &ignored) && !words_have(*names, wanted.name))
            words_add(names, wanted.name, &call->arena);
}

bool spawn_look_up_services(struct call *call)
{
    BUFFER_AUTO struct buffer job = { 0 };
    struct words names = { 0 };
    if (call->peer->credential == CREDENTIAL_AGENT || call_advice(call).kind)
        return true;
    gather_names(call, call->envelope->params, &names);
    SCAN_EACH (agent, call->args.list)
        gather_names(call, agent.value, &names);
    emit_open(&job, NULL, '{');
    words_emit(names, "names", &job);
    emit_close(&job, '}');
    call->consults = names.count;
    return !names.count || actor_forward(call, PROVIDER_ACTOR, "service.resolve", buffer_slice(&job), JOB_PATIENCE_MS);
}

bool spawn_bind_services(struct call *call, struct json wishes, struct plan *plan)
{
    struct plan parents = { .services = scan_get(call_advice(call), "services") };
    return !scan_count(wishes) ||
           ((call->peer->credential != CREDENTIAL_AGENT || plan_unseal(call, call->member, &parents)) &&
            plan_bind_services(plan, wishes, parents.services, &call->arena, call->error));
}

static bool handle_sql(struct call *call)
{
    if (call->peer->credential != CREDENTIAL_AGENT)
        return handle_provider_job(call);
    SCAN_EACH (entry, member_services(call->peer->seat->member, &call->arena))
        if (scan_string_is(entry.value, call->args.name))
            return handle_provider_job(call);
    return fail(call->error, STATUS_FORBIDDEN, "this agent was not spawned with service '%.*s'",
                SLICE_ARGS(slice_head(call->args.name, 100)));
}

static bool handle_seal(struct call *call)
{
    BUFFER_AUTO struct buffer sealed = { 0 };
    keyring_seal(&call->broker->keyring, call->args.secret, &sealed);
    emit_base64(call->result, "text", buffer_slice(&sealed));
    return true;
}

static bool handle_unseal(struct call *call)
{
    BUFFER_AUTO struct buffer sealed = { 0 }, plain = { 0 };
    base64_decode(&sealed, call->args.secret);
    if (!keyring_open(&call->broker->keyring, buffer_slice(&sealed), &plain))
        return fail(call->error, STATUS_FAILED, "a stored credential was changed, or sealed under another master key");
    emit_string(call->result, "text", buffer_slice(&plain));
    return true;
}

/* clang-format off */
#define NAME NEED(STRING("name", name))

/* The jobs read the other parameters. */
const struct method service_methods[] = {
    ROW("service.create", handle_provider_job, KEY, METHOD_GLOBAL | WRITES, NAME),
    ROW("service.branch", handle_provider_job, KEY, METHOD_GLOBAL | WRITES, NAME, NEED(STRING("from", to))),
    ROW("service.add", handle_provider_job, KEY, METHOD_GLOBAL | WRITES, NAME),
    ROW("service.list", handle_provider_job, KEY, METHOD_GLOBAL),
    ROW("service.get", handle_provider_job, KEY | ACTOR, METHOD_GLOBAL, NAME),
    ROW("service.remove", handle_provider_job, KEY, METHOD_GLOBAL | WRITES, NAME),
    ROW("service.destroy", handle_provider_job, KEY, METHOD_GLOBAL | WRITES, NAME),
    ROW("service.sql", handle_sql, WORKER | ACTOR, METHOD_GLOBAL, NAME, NEED(STRING("sql", pattern))),
    ROW("service.cancel", handle_sql, WORKER, METHOD_GLOBAL, NAME, NEED(STRING("queryId", key))),
    ROW("actor.seal", handle_seal, ACTOR, METHOD_GLOBAL, NEED(STRING("text", secret))),
    ROW("actor.unseal", handle_unseal, ACTOR, METHOD_GLOBAL, NEED(STRING("text", secret))),
    { 0 },
};
/* clang-format on */
