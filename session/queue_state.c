/* How records change tasks, and the records that rebuild them. */
#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "session/internal.h"
#include "session/queue.h"

static struct queue *find_or_add_queue(struct session *session, struct slice name)
{
    struct queue *queue = queue_find(session, name);
    if (queue)
        return queue;
    queue = memory_zeroed(sizeof *queue);
    table_init(&queue->keys);
    for (int state = 0; state < TASK_STATE_COUNT; state++)
        list_init(&queue->tasks[state]);
    table_insert(&session->queues, &queue->entry, slice_copy(name));
    return queue;
}

static void enter_state(struct task *task, enum task_state state)
{
    task->state = state;
    task->queue->counts[state]++;
    list_append(&task->queue->tasks[state], &task->in_state);
}

static void apply_added(struct session *session, const struct record *record)
{
    struct task *task = memory_zeroed(sizeof *task);
    task->id = record->id;
    task->queue = find_or_add_queue(session, record->target);
    task->payload = slice_copy(record->value);
    task->after = slice_copy(record->detail);
    task->attempts_max = record->limit;
    struct slice ids = task->after;
    for (uint64_t id; varint_take(&ids, &id);) {
        struct task *earlier = task_find(session, id);
        if (!earlier || earlier->queue != task->queue)
            continue;
        BUFFER_PUSH(&earlier->dependents, task);
        task->unfinished += earlier->state != TASK_DONE;
    }
    table_insert(&session->tasks, &task->entry, table_number_key(&task->id));
    if (record->key.size)
        table_insert(&task->queue->keys, &task->keyed, slice_copy(record->key));
    enter_state(task, (enum task_state)record->code);
    session->last_task_id = greater(session->last_task_id, task->id);
    session->data_bytes += task->payload.size + task->after.size;
}

static void apply_changed(struct session *session, struct task *task, const struct record *record)
{
    if (record->code == TASK_DONE && task->state != TASK_DONE)
        for (size_t index = 0; index < BUFFER_COUNT(&task->dependents, struct task *); index++)
            BUFFER_ITEMS(&task->dependents, struct task *)[index]->unfinished--;
    task->queue->counts[task->state]--;
    list_remove(&task->in_state);
    enter_state(task, (enum task_state)record->code);
    session->data_bytes += record->value.size - task->outcome.size;
    slice_replace(&task->outcome, record->value);
    slice_replace(&task->worker, record->name);
    task->attempt = record->count;
    task->attempts_max = record->limit;
    task->lease_ms = record->duration_ms;
    task->deadline_ms = record->deadline_ms;
    if (task->state == TASK_LEASED)
        session_wake_by(session, task->deadline_ms);
}

static void remove_task(struct session *session, struct task *task)
{
    session->data_bytes -= task->payload.size + task->after.size + task->outcome.size;
    table_remove(&session->tasks, &task->entry);
    struct slice *owned[] = { &task->keyed.key, &task->payload, &task->after, &task->worker, &task->outcome };
    for (size_t index = 0; index < COUNT_OF(owned); index++)
        slice_free(owned[index]);
    buffer_fini(&task->dependents);
    free(task);
}

static void remove_queue(struct session *session, struct queue *queue)
{
    for (int state = 0; state < TASK_STATE_COUNT; state++)
        LIST_EACH (struct task, task, &queue->tasks[state], in_state)
            remove_task(session, task);
    table_fini(&queue->keys);
    table_remove(&session->queues, &queue->entry);
    slice_free(&queue->entry.key);
    free(queue);
}

void task_apply(struct session *session, const struct record *record)
{
    struct task *task = task_find(session, record->id);
    struct queue *queue = queue_find(session, record->target);
    if (record->code >= TASK_STATE_COUNT)
        return;
    if (record->type == RECORD_TASK_ADDED && !task)
        apply_added(session, record);
    else if (record->type == RECORD_TASK_CHANGED && task)
        apply_changed(session, task, record);
    else if (record->type == RECORD_QUEUE_DELETED && queue)
        remove_queue(session, queue);
}

void tasks_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct task, task, &session->tasks)
        snapshot_add(snapshot, (struct record){ .type = RECORD_TASK_ADDED,
                                                .id = task->id,
                                                .target = task->queue->entry.key,
                                                .key = task->keyed.key,
                                                .value = task->payload,
                                                .detail = task->after });
    /* A second pass, by state, keeps the order in which ready tasks will be claimed. */
    TABLE_EACH (struct queue, queue, &session->queues)
        for (int state = 0; state < TASK_STATE_COUNT; state++)
            LIST_EACH (struct task, task, &queue->tasks[state], in_state)
                snapshot_add(snapshot, (struct record){ .type = RECORD_TASK_CHANGED,
                                                        .id = task->id,
                                                        .code = task->state,
                                                        .name = task->worker,
                                                        .count = task->attempt,
                                                        .limit = task->attempts_max,
                                                        .deadline_ms = task->deadline_ms,
                                                        .duration_ms = task->lease_ms,
                                                        .value = task->outcome });
}

void tasks_clear(struct session *session)
{
    TABLE_EACH (struct queue, queue, &session->queues)
        remove_queue(session, queue);
    table_fini(&session->queues);
    table_fini(&session->tasks);
}
