#include "session/session.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "session/event.h"
#include "session/internal.h"

const struct session_limits session_default_limits = {
    .agents = 1000,
    .mailbox_messages = 100000,
    .mailbox_bytes = 256 << 20,
    .data_items = 100000,
    .data_bytes = 128 << 20,
    .history_items = 10000,
    .history_bytes = 16 << 20,
    .idempotency_keys = 100000,
    .delivery_tries = 5,
    .ack_timeout_ms = 30000,
};

static void apply_to_session(struct session *session, const struct record *record)
{
    switch (record->type) {
    case RECORD_CREATED:
        slice_replace(&session->nonce, record->key);
        slice_replace(&session->token_digest, record->value);
        session->created_ms = record->time_ms;
        break;
    case RECORD_CLOSED:
        session->closed_ms = record->time_ms;
        break;
    case RECORD_KEPT_COUNTERS:
        session->last_message_id = record->id;
        session->last_member_serial = record->count;
        session->last_task_id = record->limit;
        session->context_floor = record->code;
        session->last_webhook_id = record->signal;
        break;
    case RECORD_KEPT_HISTORY:
        history_restore(record->code ? &session->topics : &session->events, record);
        break;
    case RECORD_LOSS:
        session->last_message_id = greater(session->last_message_id, record->count);
        break;
    default:
        break;
    }
}

static void (*const appliers[RECORD_TYPE_END])(struct session *session, const struct record *record) = {
    [RECORD_CREATED] = apply_to_session,
    [RECORD_CLOSED] = apply_to_session,
    [RECORD_REGISTERED... RECORD_UNREGISTERED] = member_apply,
    [RECORD_MESSAGE] = mailbox_apply_message,
    [RECORD_HANDED... RECORD_REQUEUED] = mailbox_apply_progress,
    [RECORD_DROPPED] = mailbox_apply_dropped,
    [RECORD_CONTEXT_SET... RECORD_CONTEXT_DELETED] = context_apply,
    [RECORD_TASK_ADDED... RECORD_QUEUE_DELETED] = task_apply,
    [RECORD_ASKED... RECORD_ANSWERED] = question_apply,
    [RECORD_PUBLISHED] = topic_apply,
    [RECORD_WEBHOOK_SET... RECORD_WEBHOOK_REMOVED] = webhook_apply,
    [RECORD_LOSS] = apply_to_session,
    [RECORD_KEPT_COUNTERS] = apply_to_session,
    [RECORD_KEPT_MAIL] = mailbox_apply_kept,
    [RECORD_KEPT_KEY] = idempotency_apply,
    [RECORD_KEPT_HISTORY] = apply_to_session,
    [RECORD_NOTED] = apply_to_session,
    [RECORD_SANDBOX_CHANGED... RECORD_SETTLED] = member_apply,
    [RECORD_TURNS] = turns_apply,
    [RECORD_A2A_PUBLICATION... RECORD_A2A_THREAD] = a2a_apply,
};

static void apply(struct session *session, const struct record *record)
{
    appliers[record->type](session, record);
    if (record->seq > session->events.last_seq)
        event_keep(session, record);
}

void session_commit(struct session *session, struct record *record)
{
    if (record_is_event(record)) {
        record->seq = session->events.last_seq + 1;
        record->time_ms = session->now_ms;
    }
    apply(session, record);
    if (session->observe)
        session->observe(session->observer, record);
}

bool session_replay(struct session *session, struct slice records)
{
    for (struct record record; records.size; apply(session, &record))
        if (!record_decode(&records, &record))
            return false;
    return true;
}

void session_resume(struct session *session)
{
    queues_resume(session);
}

void session_note_loss(struct session *session, uint64_t last_message_id, uint64_t last_event_seq)
{
    /* The report takes the place of the last lost event; readers see the ones before it as a gap. */
    struct record loss = { .type = RECORD_LOSS, .seq = last_event_seq, .time_ms = session->now_ms };
    if (last_message_id > session->last_message_id) {
        loss.id = session->last_message_id + 1;
        loss.count = last_message_id;
        mail_report_loss(session, loss.id, loss.count);
    }
    apply(session, &loss);
}

struct session *session_new(const struct session_limits *limits)
{
    struct session *session = memory_zeroed(sizeof *session);
    session->limits = limits;
    session->wake_ms = CLOCK_NEVER;
    struct table *tables[] = { &session->members,   &session->context,  &session->queues,          &session->tasks,
                               &session->questions, &session->webhooks, &session->idempotency_keys };
    for (size_t index = 0; index < COUNT_OF(tables); index++)
        table_init(tables[index]);
    list_init(&session->watched_context);
    list_init(&session->closed_questions);
    history_init(&session->events);
    history_init(&session->topics);
    session->orchestrator = member_add(session, SLICE(ORCHESTRATOR), PHASE_ORCHESTRATOR);
    return session;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    members_clear(session);
    context_clear(session);
    tasks_clear(session);
    questions_clear(session);
    webhooks_clear(session);
    a2a_clear(session);
    idempotency_clear(session);
    history_fini(&session->events);
    history_fini(&session->topics);
    slice_free(&session->nonce);
    slice_free(&session->token_digest);
    buffer_fini(&session->dropped_ids);
    buffer_fini(&session->scratch);
    free(session);
}

void session_create(struct session *session, struct slice nonce, struct slice token_digest)
{
    session_commit(session, &(struct record){ .type = RECORD_CREATED, .key = nonce, .value = token_digest });
}

void session_close(struct session *session, const char *why)
{
    if (session->closed_ms)
        return;
    session_commit(session, &(struct record){ .type = RECORD_CLOSED, .label = slice_of(why) });
    questions_abandon(session, NO_SLICE, "the session was closed");
    members_cancel(session);
}

void session_tick(struct session *session)
{
    session->wake_ms = CLOCK_NEVER;
    mail_tick(session);
    context_tick(session);
    queues_tick(session);
}

void session_wake_by(struct session *session, uint64_t deadline_ms)
{
    session->wake_ms = lesser(session->wake_ms, deadline_ms);
}

size_t session_weight(const struct session *session)
{
    size_t items = session->mail_count + session->idempotency_keys.count + session->context.count +
                   session->tasks.count + session->questions.count + 8 * session->members.count;
    return 48 * items + session->mail_bytes + session->data_bytes + session->events.bytes + session->topics.bytes +
           session->dropped_ids.size;
}

bool session_check_room(const struct session *session, size_t count, size_t bytes, const char *what,
                        struct error *error)
{
    const struct session_limits *limits = session->limits;
    if (count >= limits->data_items)
        return fail(error, STATUS_LIMIT_REACHED, "the session holds its limit of %" PRIu64 " %s (--max-data-items)",
                    limits->data_items, what);
    if (bytes && session->data_bytes + bytes > limits->data_bytes)
        return fail(error, STATUS_LIMIT_REACHED,
                    "the session's context, tasks and questions would pass their limit of %" PRIu64
                    " bytes (--max-data-bytes)",
                    limits->data_bytes);
    return true;
}

bool name_check(struct slice name, const char *what, struct error *error)
{
    if (!name.size || name.size > NAME_SIZE_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "%s must have 1 to %d bytes", what, NAME_SIZE_MAX);
    for (size_t index = 0; index < name.size; index++)
        if ((unsigned char)name.data[index] < ' ' || name.data[index] == 0x7f)
            return fail(error, STATUS_INVALID_PARAMS, "%s must not hold control characters", what);
    return true;
}
