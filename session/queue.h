/* Work queues: tasks that are leased to one worker at a time, retried, ordered by dependencies, and keep a result. */
#pragma once

#include "session/session.h"

/* Stored in records. */
enum task_state {
    TASK_WAITING, /* For the tasks it comes after. */
    TASK_READY,
    TASK_LEASED,
    TASK_DONE,
    TASK_FAILED,
    TASK_SKIPPED, /* A task that it comes after has failed. */
    TASK_STATE_COUNT,
};

struct queue {
    struct table_entry entry; /* Owns the name. */
    struct table keys;
    struct link tasks[TASK_STATE_COUNT];
    size_t counts[TASK_STATE_COUNT];
};

struct task {
    struct table_entry entry; /* By id, in the session. */
    struct table_entry keyed; /* By key, in the queue, if it has one. Owns the key. */
    struct link in_state;
    struct queue *queue;
    uint64_t id;
    enum task_state state;
    struct slice payload, after, worker;
    struct slice outcome; /* JSON: the result, or the last error. */
    /* Attempts are never counted afresh, so a task's id and attempt name one lease for ever. */
    uint64_t attempt, attempts_max, lease_ms, deadline_ms;
    size_t unfinished; /* Of the tasks it comes after. */
    struct buffer dependents;
};

struct new_task {
    struct slice queue, key, payload;
    struct slice after; /* Varints: ids of earlier tasks in the same queue. */
    uint64_t attempts_max;
};

struct lease {
    uint64_t task_id, attempt;
    struct slice worker;
};

struct queue *queue_find(const struct session *session, struct slice name);
struct task *queue_find_key(const struct queue *queue, struct slice key);
struct task *task_find(const struct session *session, uint64_t id);
const char *task_state_name(enum task_state state);

static inline size_t queue_unfinished(const struct queue *queue)
{
    return queue->counts[TASK_WAITING] + queue->counts[TASK_READY] + queue->counts[TASK_LEASED];
}

bool queues_have_lease(const struct session *session, struct slice worker);

/* With a key that the queue has already, returns that task and adds none. */
struct task *queue_push(struct session *session, const struct new_task *task, struct error *error);
/* NULL if no task is ready. */
struct task *queue_claim(struct session *session, struct queue *queue, struct slice worker, uint64_t lease_ms);
/* These fail with STATUS_LEASE_LOST unless the lease is the current one. Repeating a finish that counted succeeds. */
bool queue_renew(struct session *session, const struct lease *lease, uint64_t lease_ms, struct error *error);
bool queue_finish(struct session *session, const struct lease *lease, struct slice result, struct error *error);
bool queue_fail(struct session *session, const struct lease *lease, struct slice reason, struct error *error);
/* Gives a failed task, or with id 0 every one, `attempts` more, and revives what was skipped for it. */
size_t queue_retry(struct session *session, struct queue *queue, uint64_t id, uint64_t attempts);
void queue_delete(struct session *session, struct slice name);
