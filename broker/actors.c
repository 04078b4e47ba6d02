#include "broker/actors.h"

#include "broker/cluster/cluster.h"
#include "broker/nodes/nodes.h"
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

/* Its text is left open. */
static struct job *job_new(struct broker *broker, const struct tenant *tenant, struct actor *actor, const char *method,
                           struct slice params)
{
    struct job *job = memory_zeroed(sizeof *job);
    *job = (struct job){ .id = ++broker->last_job_id, .actor = actor, .tenant = *tenant };
    emit_open(&job->text, NULL, '{');
    emit_number(&job->text, "id", job->id);
    emit_text(&job->text, "method", method);
    emit_string_if(&job->text, "tenant", slice_of(tenant->name));
    emit_raw(&job->text, "params", params);
    list_init(&job->callers);
    table_insert(&broker->jobs, &job->entry, table_number_key(&job->id));
    list_append(&actor->queued, &job->queued);
    return job;
}

struct job *actor_post(struct broker *broker, const struct tenant *tenant, const char *kind, const char *method,
                       struct slice params, struct error *error)
{
    struct actor *actor = actor_get(broker, slice_of(kind));
    if (!actor_check_attached(broker, kind, error) || !check_announced(actor, method, error))
        return NULL;
    struct job *job = job_new(broker, tenant, actor, method, params);
    emit_close(&job->text, '}');
    waitlist_wake(broker, &actor->waiting);
    return job;
}

bool actor_check_reachable(struct broker *broker, uint64_t node, const char *kind, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (!nodes_find_way(broker, &node, &kind, &arena, error))
        return false;
    if (!cluster_is_abroad(broker->cluster, node))
        return actor_check_attached(broker, kind, error);
    return store_check_writable(&broker->store, error) &&
           (trunk_to(broker->cluster, node) ||
            fail(error, STATUS_UNAVAILABLE, "no %s actor can be reached on node " NODE_FORMAT, kind, node));
}

static struct job *post_abroad(struct broker *broker, const struct tenant *tenant, uint64_t node, const char *kind,
                               const char *method, struct slice params, struct slice name)
{
    struct job *job = job_new(broker, tenant, &broker->cluster->abroad, method, params);
    job->node = node;
    job->ticket = broker->store.latest_ticket;
    emit_text(&job->text, "kind", kind);
    emit_string_if(&job->text, "name", name);
    emit_close(&job->text, '}');
    return job;
}

struct job *actor_post_at(struct broker *broker, const struct tenant *tenant, uint64_t node, const char *kind,
                          const char *method, struct slice params, struct slice name, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (!nodes_find_way(broker, &node, &kind, &arena, error))
        return NULL;
    if (cluster_is_abroad(broker->cluster, node))
        return actor_check_reachable(broker, node, kind, error)
                   ? post_abroad(broker, tenant, node, kind, method, params, name)
                   : NULL;
    struct table_entry *running = name.size ? table_find(&broker->named_jobs, name) : NULL;
    if (running)
        return CONTAINER_OF(running, struct job, named);
    struct job *job = actor_post(broker, tenant, kind, method, params, error);
    if (job && name.size)
        table_insert(&broker->named_jobs, &job->named, slice_copy(name));
    return job;
}

bool actor_forward_to(struct call *call, uint64_t node, const char *kind, const char *method, struct slice params,
                      uint64_t wait_ms)
{
    if (call->is_overdue)
        return fail(call->error, STATUS_TIMED_OUT, "the %s actor did not answer in time", kind);
    struct job *job =
        actor_post_at(call->broker, &call->peer->tenant, node, kind, method, params, NO_SLICE, call->error);
    return job && call_wait(call, &job->callers, wait_ms);
}

bool actor_forward(struct call *call, const char *kind, const char *method, struct slice params, uint64_t wait_ms)
{
    return actor_forward_to(call, 0, kind, method, params, wait_ms);
}

void actor_finish_job(struct broker *broker, struct job *job, struct slice result, const struct error *error)
{
    table_remove(&broker->jobs, &job->entry);
    list_remove(&job->queued);
    if (job->named.key.data)
        table_remove(&broker->named_jobs, &job->named);
    waitlist_answer(&job->callers, result, error);
    job->result = result;
    if (job->on_done)
        job->on_done(broker, job, error);
    buffer_fini(&job->text);
    slice_free(&job->session_id);
    slice_free(&job->named.key);
    free(job);
}

static void detach(struct broker *broker, struct actor *actor)
{
    struct error error;
    actor->connection_id = 0;
    /* Hosts of tools choose their own names, so there may be many that never come back. */
    slice_free(&actor->methods);
    slice_free(&actor->tools);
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
    table_fini(&broker->named_jobs);
}
