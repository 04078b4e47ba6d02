/* The rules of work queues. */
#include "session/queue.h"

#include <inttypes.h>

#include "common/memory.h"
#include "session/internal.h"

struct queue *queue_find(const struct session *session, struct slice name)
{
    return table_find(&session->queues, name);
}

struct task *queue_find_key(const struct queue *queue, struct slice key)
{
    struct table_entry *keyed = queue && key.size ? table_find(&queue->keys, key) : NULL;
    return keyed ? CONTAINER_OF(keyed, struct task, keyed) : NULL;
}

struct task *task_find(const struct session *session, uint64_t id)
{
    return table_find(&session->tasks, table_number_key(&id));
}

const char *task_state_name(enum task_state state)
{
    static const char *const names[] = { "waiting", "ready", "leased", "done", "failed", "skipped" };
    return state < TASK_STATE_COUNT ? names[state] : "unknown";
}

/* A change to `state` that keeps the attempt and forgets the lease and the outcome. */
static struct record change_of(const struct task *task, enum task_state state)
{
    return (struct record){ .type = RECORD_TASK_CHANGED,
                            .id = task->id,
                            .target = task->queue->entry.key,
                            .code = state,
                            .count = task->attempt,
                            .limit = task->attempts_max };
}

/* The state of a task that has not run, by the tasks it comes after. */
static enum task_state state_after(const struct session *session, struct slice ids)
{
    enum task_state state = TASK_READY;
    for (uint64_t id; varint_take(&ids, &id);) {
        const struct task *earlier = task_find(session, id);
        if (earlier && earlier->state > TASK_DONE)
            return TASK_SKIPPED;
        if (earlier && earlier->state != TASK_DONE)
            state = TASK_WAITING;
    }
    return state;
}

static enum task_state state_following(const struct session *session, const struct task *task,
                                       const struct task *changed)
{
    if (changed->state > TASK_DONE)
        return task->state == TASK_WAITING ? TASK_SKIPPED : task->state;
    if (task->state == TASK_WAITING)
        return task->unfinished ? TASK_WAITING : TASK_READY;
    return task->state == TASK_SKIPPED ? state_after(session, task->after) : task->state;
}

/* Commits a change and whatever follows for the tasks after it. A chain may be long, so this is a loop. */
static void change(struct session *session, struct task *task, struct record record)
{
    BUFFER_AUTO struct buffer changed = { 0 };
    session_commit(session, &record);
    BUFFER_PUSH(&changed, task);
    for (size_t next = 0; next < BUFFER_COUNT(&changed, struct task *); next++) {
        const struct task *cause = BUFFER_ITEMS(&changed, struct task *)[next];
        for (size_t index = 0; index < BUFFER_COUNT(&cause->dependents, struct task *); index++) {
            struct task *dependent = BUFFER_ITEMS(&cause->dependents, struct task *)[index];
            record = change_of(dependent, state_following(session, dependent, cause));
            if (record.code == dependent->state)
                continue;
            session_commit(session, &record);
            BUFFER_PUSH(&changed, dependent);
        }
    }
}

struct task *queue_push(struct session *session, const struct new_task *task, struct error *error)
{
    if (!name_check(task->queue, "queue", error) || (task->key.size && !name_check(task->key, "key", error)))
        return NULL;
    struct task *earlier = queue_find_key(queue_find(session, task->queue), task->key);
    if (earlier)
        return earlier;
    if (!session_check_room(session, session->tasks.count, task->payload.size + task->after.size, "tasks", error))
        return NULL;
    struct record record = { .type = RECORD_TASK_ADDED,
                             .id = session->last_task_id + 1,
                             .target = task->queue,
                             .key = task->key,
                             .value = task->payload,
                             .detail = task->after,
                             .limit = task->attempts_max,
                             .code = state_after(session, task->after) };
    session_commit(session, &record);
    return task_find(session, record.id);
}

static struct record lease_of(const struct session *session, const struct task *task, struct slice worker,
                              uint64_t lease_ms)
{
    struct record record = change_of(task, TASK_LEASED);
    record.name = worker;
    record.duration_ms = lease_ms;
    record.deadline_ms = session->now_ms + lease_ms;
    return record;
}

struct task *queue_claim(struct session *session, struct queue *queue, struct slice worker, uint64_t lease_ms)
{
    struct task *task = LIST_FIRST_OF(&queue->tasks[TASK_READY], struct task, in_state);
    if (!task)
        return NULL;
    struct record record = lease_of(session, task, worker, lease_ms);
    record.count++;
    session_commit(session, &record);
    return task;
}

static bool is_lease_of(const struct task *task, const struct lease *lease, enum task_state state)
{
    return task && task->state == state && task->attempt == lease->attempt && slice_equals(task->worker, lease->worker);
}

static struct task *leased_task(const struct session *session, const struct lease *lease, struct error *error)
{
    struct task *task = task_find(session, lease->task_id);
    if (is_lease_of(task, lease, TASK_LEASED))
        return task;
    error_set(error, STATUS_LEASE_LOST, "lease lost: task %" PRIu64 " is now %s", lease->task_id,
              !task                        ? "gone"
              : task->state == TASK_LEASED ? "leased to another attempt"
                                           : task_state_name(task->state));
    return NULL;
}

bool queue_renew(struct session *session, const struct lease *lease, uint64_t lease_ms, struct error *error)
{
    const struct task *task = leased_task(session, lease, error);
    if (!task)
        return false;
    struct record record = lease_of(session, task, lease->worker, lease_ms ? lease_ms : task->lease_ms);
    record.flags = FLAG_RENEWAL;
    session_commit(session, &record);
    return true;
}

static void end_attempt(struct session *session, struct task *task, enum task_state state, struct slice outcome)
{
    struct record record = change_of(task, state);
    record.name = slice_copy(task->worker);
    record.value = outcome;
    change(session, task, record);
    slice_free(&record.name);
}

static void fail_attempt(struct session *session, struct task *task, struct slice reason)
{
    end_attempt(session, task, task->attempt < task->attempts_max ? TASK_READY : TASK_FAILED, reason);
}

bool queue_finish(struct session *session, const struct lease *lease, struct slice result, struct error *error)
{
    if (is_lease_of(task_find(session, lease->task_id), lease, TASK_DONE))
        return true;
    struct task *task = leased_task(session, lease, error);
    if (!task || !session_check_room(session, 0, result.size, "tasks", error))
        return false;
    end_attempt(session, task, TASK_DONE, result);
    return true;
}

bool queue_fail(struct session *session, const struct lease *lease, struct slice reason, struct error *error)
{
    struct task *task = leased_task(session, lease, error);
    if (!task || !session_check_room(session, 0, reason.size, "tasks", error))
        return false;
    fail_attempt(session, task, reason);
    return true;
}

size_t queue_retry(struct session *session, struct queue *queue, uint64_t id, uint64_t attempts)
{
    size_t count = 0;
    LIST_EACH (struct task, task, &queue->tasks[TASK_FAILED], in_state) {
        if (id && task->id != id)
            continue;
        struct record record = change_of(task, TASK_READY);
        record.limit = task->attempt + attempts;
        change(session, task, record);
        count++;
    }
    return count;
}

void queue_delete(struct session *session, struct slice name)
{
    if (queue_find(session, name))
        session_commit(session, &(struct record){ .type = RECORD_QUEUE_DELETED, .target = name });
}

void queues_tick(struct session *session)
{
    TABLE_EACH (struct queue, queue, &session->queues)
        LIST_EACH (struct task, task, &queue->tasks[TASK_LEASED], in_state) {
            if (task->deadline_ms > session->now_ms)
                session_wake_by(session, task->deadline_ms);
            else
                fail_attempt(session, task, SLICE("\"the lease expired\""));
        }
}

void queues_resume(struct session *session)
{
    /* Workers could not renew while the broker was away, so each lease starts over. */
    TABLE_EACH (struct queue, queue, &session->queues)
        LIST_EACH (struct task, task, &queue->tasks[TASK_LEASED], in_state)
            task->deadline_ms = session->now_ms + task->lease_ms;
}

bool queues_have_lease(const struct session *session, struct slice worker)
{
    TABLE_EACH (struct queue, queue, &session->queues)
        LIST_EACH (struct task, task, &queue->tasks[TASK_LEASED], in_state)
            if (slice_equals(task->worker, worker))
                return true;
    return false;
}

void queues_release_leases(struct session *session, struct slice holder)
{
    TABLE_EACH (struct queue, queue, &session->queues)
        LIST_EACH (struct task, task, &queue->tasks[TASK_LEASED], in_state)
            if (slice_equals(task->worker, holder))
                fail_attempt(session, task, SLICE("\"the worker ended\""));
}
