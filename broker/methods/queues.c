#include <inttypes.h>

#include "broker/methods/handlers.h"
#include "common/clock.h"
#include "session/queue.h"

enum {
    ATTEMPTS_DEFAULT = 3,
    LEASE_DEFAULT_MS = 30000,
    LEASE_MAX_MS = 7 * 24 * 3600 * 1000,
    LISTED_AT_ONCE = 1000,
};

static struct queue *require_queue(struct call *call)
{
    struct queue *queue = queue_find(call->session, call->args.queue);
    if (!queue)
        error_set(call->error, STATUS_NOT_FOUND, "there is no queue '%.*s'",
                  SLICE_ARGS(slice_head(call->args.queue, NAME_SIZE_MAX)));
    return queue;
}

static bool check_numbers(struct call *call)
{
    if (call->args.attempts.given && !call->args.attempts.value)
        return fail(call->error, STATUS_INVALID_PARAMS, "maxAttempts must be at least 1");
    if (call->args.lease_ms.given && (!call->args.lease_ms.value || call->args.lease_ms.value > LEASE_MAX_MS))
        return fail(call->error, STATUS_INVALID_PARAMS, "leaseMs must be from 1 to %d", LEASE_MAX_MS);
    return true;
}

/* Only tasks that exist can be named, so there can be no cycle. */
static bool read_dependencies(struct call *call, struct buffer *ids)
{
    const struct queue *queue = queue_find(call->session, call->args.queue);
    SCAN_EACH (entry, call->args.list) {
        const struct task *task = entry.value.kind == KIND_STRING
                                      ? queue_find_key(queue, scan_string(entry.value, &call->arena))
                                      : task_find(call->session, scan_number(entry.value));
        if (!task || task->queue != queue)
            return fail(call->error, STATUS_NOT_FOUND, "after: the queue has no task %.*s",
                        SLICE_ARGS(slice_head(entry.value.text, NAME_SIZE_MAX)));
        varint_append(ids, task->id);
    }
    return true;
}

bool handle_push(struct call *call)
{
    BUFFER_AUTO struct buffer after = { 0 };
    if (!check_numbers(call) || !read_dependencies(call, &after))
        return false;
    struct new_task wanted = { call->args.queue, call->args.key, call_payload(call), buffer_slice(&after),
                               number_or(call->args.attempts, ATTEMPTS_DEFAULT) };
    const struct task *task = queue_push(call->session, &wanted, call->error);
    if (task)
        emit_number(call->result, "id", task->id);
    return task;
}

static void emit_task_start(const struct task *task, const char *key, struct buffer *out)
{
    emit_open(out, key, '{');
    emit_number(out, "id", task->id);
    emit_string_if(out, "key", task->keyed.key);
    emit_raw(out, "payload", task->payload);
    emit_number(out, "attempt", task->attempt);
}

bool handle_claim(struct call *call)
{
    if (!check_numbers(call))
        return false;
    struct queue *queue = queue_find(call->session, call->args.queue);
    uint64_t lease_ms = number_or(call->args.lease_ms, LEASE_DEFAULT_MS);
    const struct task *task = queue ? queue_claim(call->session, queue, call->member->name, lease_ms) : NULL;
    if (task) {
        emit_task_start(task, "task", call->result);
        buffer_format(call->result, ",\"lease\":\"%" PRIu64 ".%" PRIu64 "\"}", task->id, task->attempt);
        return true;
    }
    emit_raw(call->result, "task", NO_SLICE);
    if (call->args.until_drained.value && queue && !queue_unfinished(queue))
        emit_boolean(call->result, "drained", true);
    else
        call_wait(call, &call->room->waiting[CHANGE_TASKS], call->args.wait.value);
    return true;
}

/* A lease reads "TASK.ATTEMPT". One that does not is a lease that nobody holds. */
static struct lease lease_of(struct call *call)
{
    char *rest;
    struct lease lease = { .task_id = strtoull(arena_text(&call->arena, call->args.lease), &rest, 10),
                           .worker = call->member->name };
    lease.attempt = *rest == '.' ? strtoull(rest + 1, NULL, 10) : 0;
    return lease;
}

bool handle_renew(struct call *call)
{
    struct lease lease = lease_of(call);
    return check_numbers(call) && queue_renew(call->session, &lease, call->args.lease_ms.value, call->error) &&
           call_ok(call);
}

bool handle_finish(struct call *call)
{
    struct lease lease = lease_of(call);
    return queue_finish(call->session, &lease, call_payload(call), call->error) && call_ok(call);
}

bool handle_fail(struct call *call)
{
    struct lease lease = lease_of(call);
    return queue_fail(call->session, &lease, call_payload(call), call->error) && call_ok(call);
}

bool handle_retry(struct call *call)
{
    struct queue *queue = check_numbers(call) ? require_queue(call) : NULL;
    if (!queue)
        return false;
    uint64_t id = call->args.id.value;
    size_t count = queue_retry(call->session, queue, id, number_or(call->args.attempts, ATTEMPTS_DEFAULT));
    if (id && !count)
        return fail(call->error, STATUS_NOT_FOUND, "task %" PRIu64 " is not a failed task of this queue", id);
    call_ok(call);
    emit_number(call->result, "count", count);
    return true;
}

static void emit_counts(const struct queue *queue, struct buffer *out)
{
    emit_string(out, "queue", queue->entry.key);
    for (enum task_state state = 0; state < TASK_STATE_COUNT; state++)
        emit_number(out, task_state_name(state), queue->counts[state]);
    emit_number(out, "unfinished", queue_unfinished(queue));
}

bool handle_queue_status(struct call *call)
{
    const struct queue *queue = require_queue(call);
    if (!queue)
        return false;
    if (!queue_unfinished(queue) || call->session->closed_ms ||
        !call_wait(call, &call->room->waiting[CHANGE_TASKS], call->args.wait.value))
        emit_counts(queue, call->result);
    if (call->session->closed_ms)
        emit_boolean(call->result, "ended", true);
    return true;
}

bool handle_queue_list(struct call *call)
{
    emit_open(call->result, "queues", '[');
    TABLE_EACH (struct queue, queue, &call->session->queues) {
        emit_open(call->result, NULL, '{');
        emit_counts(queue, call->result);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    return true;
}

static void emit_task(const struct task *task, struct buffer *out)
{
    emit_task_start(task, NULL, out);
    emit_text(out, "state", task_state_name(task->state));
    emit_string_if(out, "worker", task->worker);
    if (task->outcome.size)
        emit_raw(out, task->state == TASK_DONE ? "result" : "error", task->outcome);
    emit_close(out, '}');
}

bool handle_queue_tasks(struct call *call)
{
    const struct queue *queue = require_queue(call);
    if (!queue)
        return false;
    const struct link *head = &call->session->tasks.order;
    const struct task *last = task_find(call->session, call->args.after.value),
                      *keyed = queue_find_key(queue, call->args.key);
    const struct link *link = call->args.key.size ? head : last ? last->entry.order.next : head->next;
    emit_open(call->result, "tasks", '[');
    if (keyed)
        emit_task(keyed, call->result);
    for (uint64_t left = greater(number_or(call->args.limit, LISTED_AT_ONCE), 1);
         link != head && left && call_has_room(call); link = link->next) {
        const struct task *task = CONTAINER_OF(link, struct task, entry.order);
        if (task->queue != queue || task->id <= call->args.after.value)
            continue;
        emit_task(last = task, call->result);
        left--;
    }
    emit_close(call->result, ']');
    if (link != head && last)
        emit_number(call->result, "next", last->id);
    return true;
}

bool handle_queue_delete(struct call *call)
{
    queue_delete(call->session, call->args.queue);
    return call_ok(call);
}
