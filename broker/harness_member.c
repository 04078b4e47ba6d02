#include "broker/harness_member.h"

#include "broker/actors.h"
#include "broker/harness.h"
#include "broker/secrets.h"
#include "common/emit.h"
#include "session/harness/conversation.h"
#include "session/harness/harness_actor.h"
#include "session/harness/settings.h"
#include "session/turn.h"

static bool read_settings(struct call *call, struct harness_settings *settings)
{
    return harness_settings_read((struct json){ call->broker->settings.harness, KIND_OBJECT }, settings, &call->arena,
                                 call->error);
}

const char *harness_default_prices(struct call *call)
{
    struct harness_settings settings;
    return read_settings(call, &settings) ? settings.token_prices : NULL;
}

/* Only a bound one, since the harness is outside the sandbox, and an agent may not choose where it calls. */
static const struct secret *own_key(const struct plan *plan)
{
    for (const struct secret *secret = plan->secrets; secret < plan->secrets + plan->secret_count; secret++)
        if (strcmp(secret->name, PLANNER_KEY) == 0 && secret->upstream)
            return secret;
    return NULL;
}

/* The words after the one that stands for a program. */
static struct words arguments_of(const struct plan *plan, struct arena *arena)
{
    struct words command = words_of(scan_get(plan->driven, "command"), arena);
    return (struct words){ command.items + 1, command.count - 1 };
}

bool harness_check_member(struct call *call, const struct plan *plan)
{
    struct harness_settings settings;
    return actor_check_attached(call->broker, HARNESS_ACTOR, call->error) && read_settings(call, &settings) &&
           harness_settings_choose_words(&settings, arguments_of(plan, &call->arena), &call->arena, call->error) &&
           (own_key(plan) || harness_settings_check_service(&settings, call->error));
}

/* What it may pass on to a sub-agent, as a spawn takes it. */
static void emit_grants(const struct plan *plan, struct buffer *job)
{
    static const char *const keys[] = { "secrets", "skills", "allowHosts", "network" };
    BUFFER_AUTO struct buffer whole = { 0 };
    plan_emit(plan, &whole);
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        emit_raw(job, keys[index], scan_get((struct json){ buffer_slice(&whole), KIND_OBJECT }, keys[index]).text);
}

bool harness_emit_member(struct call *call, struct buffer *job)
{
    const struct member *member = call->peer->seat->member;
    struct plan plan = { 0 };
    if (member_is_driven(member) && !plan_unseal(call, member, &plan))
        return false;
    if (!scan_string_is(scan_get(plan.driven, "protocol"), SLICE(PLANNER_PROTOCOL)))
        return fail(call->error, STATUS_FORBIDDEN, "%s takes the API key, or is for the driver of --agent planner",
                    call->method->name.data);
    emit_open(job, "member", '{');
    emit_string(job, "conversationId", member->sandbox_id);
    emit_string(job, "agent", member->name);
    emit_boolean(job, "maySpawn", member->flags & FLAG_MAY_SPAWN);
    emit_string_if(job, "workspace", slice_of(plan.workspace.name));
    words_emit(arguments_of(&plan, &call->arena), "arguments", job);
    emit_grants(&plan, job);
    if (own_key(&plan)) {
        emit_open(job, "service", '{');
        emit_text(job, "upstream", own_key(&plan)->upstream);
        emit_text(job, "value", own_key(&plan)->value);
        emit_close(job, '}');
    }
    emit_close(job, '}');
    return true;
}

static void post_about(struct room *room, const char *method, struct slice sandbox_id)
{
    struct broker *broker = room->broker;
    BUFFER_AUTO struct buffer job = { 0 };
    struct error ignored;
    ARENA_AUTO struct arena arena = { 0 };
    /* After a failover, another broker may have it. */
    if (!broker->cluster && !room_find(broker, &room->tenant, slice_of(conversation_space_of(sandbox_id, &arena))))
        return;
    harness_open_job(broker, SLICE("{}"), &job);
    emit_open(&job, "params", '{');
    emit_string(&job, "conversationId", sandbox_id);
    buffer_append_text(&job, "}}");
    actor_post(broker, &room->tenant, HARNESS_ACTOR, method, buffer_slice(&job), &ignored);
}

void harness_stop_member(struct room *room, const struct member *member)
{
    if (member_is_driven(member))
        post_about(room, "harness.interrupt", member->sandbox_id);
}

void harness_forget_member(struct room *room, struct slice sandbox_id)
{
    post_about(room, "harness.delete", sandbox_id);
}
