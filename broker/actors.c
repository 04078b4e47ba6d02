#include "broker/actors.h"

#include "common/emit.h"
#include "common/log.h"

struct actor *actor_get(struct broker *broker, struct slice kind)
{
    struct actor *actor = table_find(&broker->actors, kind);
    if (actor)
        return actor;
    actor = memory_zeroed(sizeof *actor);
    list_init(&actor->queued);
    list_init(&actor->waiting);
    table_insert(&broker->actors, &actor->entry, slice_copy(kind));
    return actor;
}

bool actor_check_attached(struct broker *broker, const char *kind, struct error *error)
{
    return actor_get(broker, slice_of(kind))->connection_id ||
           (store_check_writable(&broker->store, error) &&
            fail(error, STATUS_UNAVAILABLE, "no %s actor is attached to the broker", kind));
}

static bool check_announced(const struct actor *actor, const char *method, struct error *error)
{
    SCAN_EACH (entry, ((struct json){ actor->methods, KIND_ARRAY }))
        if (scan_string_is(entry.value, slice_of(method)))
            return true;
    return fail(error, STATUS_UNSUPPORTED, "the attached %s actor has no %s", actor->entry.key.data, method);
}

struct job *actor_post(struct broker *broker, const char *kind, const char *method, struct slice params,
                       struct error *error)
{
    struct actor *actor = actor_get(broker, slice_of(kind));
    if (!actor_check_attached(broker, kind, error) || !check_announced(actor, method, error))
        return NULL;
    struct job *job = memory_zeroed(sizeof *job);
    *job = (struct job){ .id = ++broker->last_job_id, .actor = actor };
    emit_open(&job->text, NULL, '{');
    emit_number(&job->text, "id", job->id);
    emit_text(&job->text, "method", method);
    emit_raw(&job->text, "params", params);
    emit_close(&job->text, '}');
    list_init(&job->callers);
    table_insert(&broker->jobs, &job->entry, table_number_key(&job->id));
    list_append(&actor->queued, &job->queued);
    waitlist_wake(broker, &actor->waiting);
    return job;
}

bool actor_forward(struct call *call, const char *kind, const char *method, struct slice params, uint64_t wait_ms)
{
    if (call->is_overdue)
        return fail(call->error, STATUS_TIMED_OUT, "the %s actor did not answer in time", kind);
    struct job *job = actor_post(call->broker, kind, method, params, call->error);
    return job && call_wait(call, &job->callers, wait_ms);
}

void actor_finish_job(struct broker *broker, struct job *job, struct slice result, const struct error *error)
{
    table_remove(&broker->jobs, &job->entry);
    list_remove(&job->queued);
    waitlist_answer(&job->callers, result, error);
    job->result = result;
    if (job->on_done)
        job->on_done(broker, job, error);
    buffer_fini(&job->text);
    slice_free(&job->session_id);
    free(job);
}

static void detach(struct broker *broker, struct actor *actor)
{
    struct error error;
    actor->connection_id = 0;
    if (actor_check_attached(broker, actor->entry.key.data, &error))
        return;
    TABLE_EACH (struct job, job, &broker->jobs)
        if (job->actor == actor)
            actor_finish_job(broker, job, NO_SLICE, &error);
    waitlist_answer(&actor->waiting, NO_SLICE, &error);
    /* Spawns that wait for it fail too. */
    TABLE_EACH (struct room, room, &broker->rooms)
        waitlist_wake(broker, &room->waiting[CHANGE_AGENTS]);
}

void actors_detach(struct broker *broker, uint32_t connection_id)
{
    TABLE_EACH (struct actor, actor, &broker->actors) {
        if (actor->connection_id != connection_id)
            continue;
        if (!broker->is_stopping)
            log_warning("the %s actor has gone", actor->entry.key.data);
        detach(broker, actor);
    }
}

void actors_detach_all(struct broker *broker)
{
    TABLE_EACH (struct actor, actor, &broker->actors)
        if (actor->connection_id)
            detach(broker, actor);
}

void actors_store_up(struct broker *broker)
{
    TABLE_EACH (struct actor, actor, &broker->actors)
        waitlist_wake(broker, &actor->waiting);
}

void actors_free(struct broker *broker)
{
    TABLE_EACH (struct actor, actor, &broker->actors) {
        slice_free(&actor->entry.key);
        slice_free(&actor->methods);
        slice_free(&actor->tools);
        free(actor);
    }
    table_fini(&broker->actors);
    table_fini(&broker->jobs);
}
