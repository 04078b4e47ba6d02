#include "session/a2a/state.h"

#include <stdlib.h>

#include "common/memory.h"
#include "session/internal.h"

enum {
    FINISHED_KEPT_MAX = 1000,
    /* Nobody can delete a task, so old ones give way at this fraction of the data limit, or they would fill it. */
    FINISHED_SHARE_DIVISOR = 4,
};

struct publication *publication_find(const struct session *session, struct slice agent)
{
    return session->a2a ? table_find(&session->a2a->publications, agent) : NULL;
}

struct a2a_task *a2a_task_find(const struct session *session, struct slice id)
{
    return session->a2a ? table_find(&session->a2a->tasks, id) : NULL;
}

struct a2a_remote *a2a_remote_find(const struct session *session, struct slice name)
{
    return session->a2a ? table_find(&session->a2a->remotes, name) : NULL;
}

/* For the items here, each of which starts with its entry and owns its key. */
static void *add_item(struct table *table, struct slice key, size_t size)
{
    struct table_entry *entry = memory_zeroed(size);
    table_insert(table, entry, slice_copy(key));
    return entry;
}

static void free_item(struct table *table, struct table_entry *entry)
{
    if (link_is_listed(&entry->order))
        table_remove(table, entry);
    slice_free(&entry->key);
    free(entry);
}

static size_t task_size(const struct a2a_task *task)
{
    size_t size = 0;
    for (size_t index = 0; index < a2a_step_count(task); index++)
        size += a2a_step_at(task, index)->message.size + a2a_step_at(task, index)->artifact.size;
    return size;
}

static void remove_task(struct session *session, struct a2a_task *task)
{
    struct a2a *a2a = session->a2a;
    session->data_bytes -= task_size(task);
    if (link_is_listed(&task->open))
        a2a->open_count--;
    else
        a2a->finished_bytes -= task_size(task);
    for (size_t index = 0; index < a2a_step_count(task); index++) {
        struct a2a_step *step = a2a_step_at(task, index);
        slice_free(&step->message);
        slice_free(&step->artifact);
        free_item(&a2a->messages, &step->entry);
    }
    list_remove(&task->open);
    buffer_fini(&task->steps);
    slice_free(&task->agent);
    slice_free(&task->context_id);
    free_item(&a2a->tasks, &task->entry);
}

static void finish_task(struct session *session, struct a2a_task *finished)
{
    struct a2a *a2a = session->a2a;
    list_remove(&finished->open);
    a2a->open_count--;
    a2a->finished_bytes += task_size(finished);
    TABLE_EACH (struct a2a_task, task, &a2a->tasks) {
        if (a2a->tasks.count - a2a->open_count <= FINISHED_KEPT_MAX &&
            a2a->finished_bytes <= session->limits->data_bytes / FINISHED_SHARE_DIVISOR)
            return;
        if (task != finished && !link_is_listed(&task->open))
            remove_task(session, task);
    }
}

/* Puts it last in the table, new or not. */
static struct a2a_task *renew_task(struct a2a *a2a, const struct record *record)
{
    struct a2a_task *task = table_find(&a2a->tasks, record->target);
    if (task) {
        table_remove(&a2a->tasks, &task->entry);
        table_insert(&a2a->tasks, &task->entry, task->entry.key);
        return task;
    }
    task = add_item(&a2a->tasks, record->target, sizeof *task);
    task->agent = slice_copy(record->name);
    task->context_id = slice_copy(record->key);
    list_append(&a2a->open_tasks, &task->open);
    a2a->open_count++;
    return task;
}

static void apply_step(struct session *session, const struct record *record)
{
    struct a2a *a2a = session->a2a;
    const struct a2a_task *known = a2a_task_find(session, record->target);
    /* Only a damaged journal has such a step. */
    if (known ? !link_is_listed(&known->open) : !publication_find(session, record->name))
        return;
    struct a2a_task *task = renew_task(a2a, record);
    bool is_keyed = record->label.size && !table_find(&a2a->messages, record->label);
    struct a2a_step *step =
        is_keyed ? add_item(&a2a->messages, record->label, sizeof *step) : memory_zeroed(sizeof *step);
    step->task = task;
    step->phase = record->code < A2A_PHASE_COUNT ? (enum a2a_phase)record->code : A2A_FAILED;
    step->seq = record->seq;
    step->time_ms = record->time_ms;
    step->message = slice_copy(record->value);
    step->artifact = slice_copy(record->detail);
    BUFFER_PUSH(&task->steps, step);
    session->data_bytes += record->value.size + record->detail.size;
    task->question_id = record->id;
    task->inquiry_id = record->count;
    if (a2a_is_final(step->phase))
        finish_task(session, task);
}

static void remove_publication(struct session *session, struct publication *publication)
{
    TABLE_EACH (struct a2a_task, task, &session->a2a->tasks)
        if (slice_equals(task->agent, publication->entry.key))
            remove_task(session, task);
    slice_free(&publication->nonce);
    slice_free(&publication->card);
    free_item(&session->a2a->publications, &publication->entry);
}

static void apply_publication(struct session *session, const struct record *record)
{
    struct publication *publication = publication_find(session, record->name)
                                          ?: add_item(&session->a2a->publications, record->name, sizeof *publication);
    slice_replace(&publication->nonce, record->key);
    slice_replace(&publication->card, record->value);
    publication->timeout_ms = record->duration_ms;
    if (!record->key.size)
        remove_publication(session, publication);
}

struct a2a_thread *a2a_thread_get(struct a2a_remote *remote, struct slice sender)
{
    return table_find(&remote->threads, sender) ?: add_item(&remote->threads, sender, sizeof(struct a2a_thread));
}

void a2a_thread_free(struct a2a_remote *remote, struct a2a_thread *thread)
{
    slice_free(&thread->context_id);
    slice_free(&thread->task_id);
    free_item(&remote->threads, &thread->entry);
}

static void apply_thread(struct a2a_remote *remote, const struct record *record)
{
    struct a2a_thread *thread = a2a_thread_get(remote, record->target);
    slice_replace(&thread->context_id, record->label);
    slice_replace(&thread->task_id, record->key);
    thread->message_id = record->id;
    thread->is_accepted = record->id;
}

static void remove_remote(struct a2a *a2a, struct a2a_remote *remote)
{
    TABLE_EACH (struct a2a_thread, thread, &remote->threads)
        a2a_thread_free(remote, thread);
    table_fini(&remote->threads);
    slice_free(&remote->endpoint);
    slice_free(&remote->token);
    slice_free(&remote->last_error);
    free_item(&a2a->remotes, &remote->entry);
}

static void apply_remote(struct a2a *a2a, struct a2a_remote *remote, const struct record *record)
{
    if (!remote) {
        remote = add_item(&a2a->remotes, record->name, sizeof *remote);
        table_init(&remote->threads);
    }
    slice_replace(&remote->endpoint, record->value);
    slice_replace(&remote->token, record->detail);
    remote->timeout_ms = record->duration_ms;
    if (!record->value.size)
        remove_remote(a2a, remote);
}

static struct a2a *a2a_new(void)
{
    struct a2a *a2a = memory_zeroed(sizeof *a2a);
    struct table *tables[] = { &a2a->publications, &a2a->remotes, &a2a->messages, &a2a->tasks };
    for (size_t index = 0; index < COUNT_OF(tables); index++)
        table_init(tables[index]);
    list_init(&a2a->open_tasks);
    return a2a;
}

void a2a_apply(struct session *session, const struct record *record)
{
    session->a2a = session->a2a ?: a2a_new();
    struct a2a_remote *remote = a2a_remote_find(session, record->name);
    if (record->type == RECORD_A2A_PUBLICATION)
        apply_publication(session, record);
    else if (record->type == RECORD_A2A_STEP)
        apply_step(session, record);
    else if (record->type == RECORD_A2A_REMOTE)
        apply_remote(session->a2a, remote, record);
    else if (remote)
        apply_thread(remote, record);
}

static void save_task(const struct a2a_task *task, struct snapshot *snapshot)
{
    for (size_t index = 0; index < a2a_step_count(task); index++) {
        const struct a2a_step *step = a2a_step_at(task, index);
        snapshot_add(snapshot, (struct record){ .type = RECORD_A2A_STEP,
                                                .seq = step->seq,
                                                .time_ms = step->time_ms,
                                                .name = task->agent,
                                                .target = task->entry.key,
                                                .key = task->context_id,
                                                .id = task->question_id,
                                                .count = task->inquiry_id,
                                                .code = step->phase,
                                                .label = step->entry.key,
                                                .value = step->message,
                                                .detail = step->artifact });
    }
}

static void save_remote(const struct a2a_remote *remote, struct snapshot *snapshot)
{
    snapshot_add(snapshot, (struct record){ .type = RECORD_A2A_REMOTE,
                                            .name = remote->entry.key,
                                            .value = remote->endpoint,
                                            .detail = remote->token,
                                            .duration_ms = remote->timeout_ms });
    TABLE_EACH (struct a2a_thread, thread, &remote->threads)
        snapshot_add(snapshot, (struct record){ .type = RECORD_A2A_THREAD,
                                                .name = remote->entry.key,
                                                .target = thread->entry.key,
                                                .label = thread->context_id,
                                                .key = thread->task_id,
                                                .id = thread->is_accepted ? thread->message_id : 0 });
}

void a2a_save(const struct session *session, struct snapshot *snapshot)
{
    if (!session->a2a)
        return;
    TABLE_EACH (struct publication, publication, &session->a2a->publications)
        snapshot_add(snapshot, (struct record){ .type = RECORD_A2A_PUBLICATION,
                                                .name = publication->entry.key,
                                                .key = publication->nonce,
                                                .value = publication->card,
                                                .duration_ms = publication->timeout_ms });
    TABLE_EACH (struct a2a_task, task, &session->a2a->tasks)
        save_task(task, snapshot);
    TABLE_EACH (struct a2a_remote, remote, &session->a2a->remotes)
        save_remote(remote, snapshot);
}

void a2a_clear(struct session *session)
{
    struct a2a *a2a = session->a2a;
    if (!a2a)
        return;
    TABLE_EACH (struct a2a_task, task, &a2a->tasks)
        remove_task(session, task);
    TABLE_EACH (struct publication, publication, &a2a->publications)
        remove_publication(session, publication);
    TABLE_EACH (struct a2a_remote, remote, &a2a->remotes)
        remove_remote(a2a, remote);
    struct table *tables[] = { &a2a->publications, &a2a->remotes, &a2a->messages, &a2a->tasks };
    for (size_t index = 0; index < COUNT_OF(tables); index++)
        table_fini(tables[index]);
    free(a2a);
}
