#include "broker/sandboxes.h"

#include "broker/actors.h"
#include "common/clock.h"
#include "common/emit.h"

static void post(struct broker *broker, const char *method, struct buffer *params)
{
    struct error error;
    emit_close(params, '}');
    actor_post(broker, PROVIDER_ACTOR, method, buffer_slice(params), &error);
    buffer_fini(params);
}

static struct buffer identify(const struct room *room, const struct member *member)
{
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_string(&params, "sessionId", room->id);
    emit_string(&params, "name", member->name);
    emit_string(&params, "sandboxId", member->sandbox_id);
    emit_number(&params, "attempt", member->attempt);
    return params;
}

static void describe_start(struct room *room, const struct member *member, struct buffer *params)
{
    struct broker *broker = room->broker;
    BUFFER_AUTO struct buffer plan = { 0 };
    keyring_open(&broker->keyring, member->plan, &plan);
    emit_open(params, "start", '{');
    emit_string(params, "provider", member->provider);
    emit_raw(params, "plan", buffer_slice(&plan));
    emit_text(params, "token", keyring_agent_token(&broker->keyring, room->session, member).text);
    emit_text(params, "url", broker->url);
    emit_boolean(params, "isSubAgent", member->parent.size);
    emit_number(params, "logBytes", broker->settings.log_bytes.value);
    emit_number_if(params, "deadline", member->deadline_ms);
    emit_close(params, '}');
}

/* Starts the attempt if it has not started, and reports its end. */
static void post_run(struct room *room, const struct member *member)
{
    struct buffer params = identify(room, member);
    if (member->phase == PHASE_STARTING)
        describe_start(room, member, &params);
    post(room->broker, "provider.run", &params);
}

/* Waits for the start, so that the two jobs cannot pass each other. */
static void post_stop(struct room *room, const struct member *member)
{
    if (member->phase != PHASE_RUNNING || !member->stop_reason.size)
        return;
    struct buffer params = identify(room, member);
    emit_string(&params, "reason", member->stop_reason);
    post(room->broker, "provider.stop", &params);
}

static void post_remove(struct broker *broker, struct slice sandbox_id)
{
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_string(&params, "sandboxId", sandbox_id);
    post(broker, "provider.remove", &params);
}

void sandboxes_observe(struct room *room, const struct record *record)
{
    if (record->type == RECORD_SPAWNED || record->type == RECORD_RESTARTED)
        post_run(room, member_find(room->session, record->name));
    else if (record->type == RECORD_STARTED || record->type == RECORD_STOP_ASKED)
        post_stop(room, member_find(room->session, record->name));
    else if (record->type == RECORD_UNREGISTERED && record->key.size)
        post_remove(room->broker, record->key);
}

void sandboxes_remove_all(struct room *room)
{
    TABLE_EACH (struct member, member, &room->session->members)
        if (member_is_spawned(member))
            post_remove(room->broker, member->sandbox_id);
}

void sandboxes_reconcile(struct broker *broker)
{
    TABLE_EACH (struct room, room, &broker->rooms)
        TABLE_EACH (struct member, member, &room->session->members)
            if (member_has_sandbox(member) && room_is_usable(room)) {
                post_run(room, member);
                post_stop(room, member);
            }
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    post(broker, "provider.sweep", &params);
}
