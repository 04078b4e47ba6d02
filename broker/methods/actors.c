#include "broker/actors.h"

#include "broker/harness.h"
#include "broker/methods/handlers.h"
#include "broker/nodes/nodes.h"
#include "broker/sandboxes.h"
#include "broker/secrets.h"
#include "common/clock.h"
#include "session/context.h"
#include "session/event.h"
#include "session/harness/harness_actor.h"

enum {
    HEARTBEATS_PER_SILENCE = 5,
};

bool handle_attach(struct call *call)
{
    struct broker *broker = call->broker;
    if (!name_check(call->args.kind, "kind", call->error))
        return false;
    struct actor *actor = actor_get(broker, call->args.kind);
    /* An actor reconciles with what is stored, so that has to be known first. */
    if (!broker->store.was_up || !store_is_writable(&broker->store))
        return call_wait(call, &actor->waiting, call->args.wait.value) ||
               fail(call->error, STATUS_STORE_UNAVAILABLE, "the store is not ready");
    /* A node's data directory is locked, so an earlier link of its own is one whose end has not been noticed. */
    struct machine *machine = machine_of_kind(broker, call->args.kind);
    if (machine && actor->connection_id)
        actors_detach(broker, actor->connection_id);
    if (actor->connection_id)
        return fail(call->error, STATUS_NAME_IN_USE, "a %s actor is attached already", actor->entry.key.data);
    actor->connection_id = call->peer->connection_id;
    slice_replace(&actor->methods, call->args.list.text);
    if (slice_is(call->args.kind, PROVIDER_ACTOR))
        sandboxes_reconcile(broker);
    if (machine)
        machine_arrive(broker, machine);
    if (slice_is(call->args.kind, HARNESS_ACTOR))
        harness_reconcile(broker);
    return call_ok(call);
}

bool handle_next(struct call *call)
{
    struct actor *actor = table_find(&call->broker->actors, call->args.kind);
    if (!actor || actor->connection_id != call->peer->connection_id)
        return fail(call->error, STATUS_UNAVAILABLE, "this actor is not attached");
    /* A node's asking is its heartbeat. */
    struct machine *machine = machine_of_kind(call->broker, call->args.kind);
    uint64_t wait_ms = machine ? nodes_silence_ms(call->broker) / HEARTBEATS_PER_SILENCE : call->args.wait.value;
    if (machine && !call->parked)
        machine->heard_ms = uv_now(&call->broker->loop);
    if (list_is_empty(&actor->queued) && call_wait(call, &actor->waiting, wait_ms))
        return true;
    emit_open(call->result, "jobs", '[');
    LIST_EACH (struct job, job, &actor->queued, queued) {
        if (!call_has_room(call))
            break;
        emit_raw(call->result, NULL, buffer_slice(&job->text));
        buffer_fini(&job->text);
        list_remove(&job->queued);
    }
    emit_close(call->result, ']');
    return true;
}

bool handle_actor_reply(struct call *call)
{
    struct job *job = table_find(&call->broker->jobs, table_number_key(&call->args.id.value));
    struct json failure = call->args.error;
    struct error error;
    error_set(&error, status_from_reason(scan_string(scan_get(failure, "reason"), &call->arena)), "%s",
              scan_text(scan_get(failure, "message"), &call->arena));
    /* A job that is with another broker has no connection here, and nor has a caller over HTTP. */
    if (job && call->peer->connection_id && job->actor->connection_id == call->peer->connection_id)
        actor_finish_job(call->broker, job, call_payload(call), failure.kind == KIND_OBJECT ? &error : NULL);
    return call_ok(call);
}

/* A job from the broker that has its session. That one keeps the time. */
bool handle_post(struct call *call)
{
    struct arena *arena = &call->arena;
    struct job *job =
        actor_post_at(call->broker, &call->peer->tenant, 0, arena_text(arena, call->args.kind),
                      arena_text(arena, call->args.type), call_payload(call), call->args.name, call->error);
    return job && call_wait(call, &job->callers, CLOCK_NEVER);
}

/* A page of the context's entries whose keys have a prefix, oldest first. */
bool handle_list_state(struct call *call)
{
    const struct link *head = &call->session->context.order;
    const struct context_entry *last =
        call->args.after_id.size ? context_find(call->session, call->args.after_id) : NULL;
    if (call->args.after_id.size && !last)
        return fail(call->error, STATUS_VERSION_CONFLICT, "the key named by after is gone; list from the start");
    const struct link *link = last ? last->entry.order.next : head->next;
    emit_open(call->result, "entries", '[');
    for (; link != head && call_has_room(call); link = link->next) {
        last = CONTAINER_OF(link, struct context_entry, entry.order);
        if (!slice_starts_with(last->entry.key, call->args.key))
            continue;
        emit_open(call->result, NULL, '{');
        emit_string(call->result, "key", last->entry.key);
        emit_raw(call->result, "value", last->value);
        emit_number(call->result, "version", last->version);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    if (link != head && last)
        emit_string(call->result, "next", last->entry.key);
    return true;
}

bool handle_drop_state(struct call *call)
{
    if (!is_reserved(call->room->id))
        return fail(call->error, STATUS_FORBIDDEN, "only a reserved session can be dropped");
    journal_delete(call->room);
    return call_ok(call);
}

bool handle_note(struct call *call)
{
    if (!name_check(call->args.type, "type", call->error))
        return false;
    const struct member *member = member_find(call->session, call->args.name);
    /* Once the sandbox has ended its secrets are forgotten, and then there is no telling what is safe to keep. */
    if (member && member->flags & FLAG_HAS_SECRETS && !secrets_redact(call, member))
        call->args.payload.text = NO_SLICE;
    event_note(call->session, call->args.type, call->args.name, call->args.payload.text);
    return call_ok(call);
}

bool handle_provider_job(struct call *call)
{
    struct json params = call->envelope->params;
    return actor_forward(call, PROVIDER_ACTOR, call->method->name.data,
                         params.kind == KIND_OBJECT ? params.text : SLICE("{}"), JOB_PATIENCE_MS);
}
