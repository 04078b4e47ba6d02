#include "session/event.h"

#include "common/emit.h"
#include "session/a2a/forms.h"
#include "session/internal.h"
#include "session/message.h"
#include "session/queue.h"

enum {
    VALUE_KEPT_MAX = 4096,
};

/* An event's type, and the member that each of the record's fields becomes. A field with no name here is not kept. */
static const struct shape {
    const char *type;
    const char *id, *name, *target, *label, *key, *value, *detail, *count;
    bool is_private;
} shapes[RECORD_TYPE_END] = {
    [RECORD_CREATED] = { "session.created" },
    [RECORD_CLOSED] = { "session.closed", .label = "reason" },
    [RECORD_REGISTERED] = { "agent.registered", .name = "name", .key = "sandboxId" },
    [RECORD_SPAWNED] = { "agent.spawned", .name = "name", .key = "sandboxId", .label = "provider", .target = "parent" },
    [RECORD_STARTED] = { "agent.started", .name = "name", .count = "attempt" },
    [RECORD_COMPLETED] = { "agent.completed", .name = "name", .label = "status", .key = "reason", .value = "summary" },
    [RECORD_ENDED] = { "agent.ended", .name = "name", .key = "reason" },
    [RECORD_RESTARTED] = { "agent.restarted", .name = "name", .key = "reason", .count = "attempt" },
    [RECORD_UNREGISTERED] = { "agent.unregistered", .name = "name" },
    [RECORD_MESSAGE] = { "message.sent", "id", "from", "to", "messageType", .value = "payload", .is_private = true },
    [RECORD_PARKED] = { "message.parked", "id", "to", .count = "deliveries" },
    [RECORD_REQUEUED] = { "message.requeued", "id", "to" },
    [RECORD_CONTEXT_SET] = { "context.set", .name = "changedBy", .key = "key", .value = "value", .count = "version" },
    [RECORD_CONTEXT_DELETED] = { "context.deleted", .name = "changedBy", .key = "key", .label = "reason" },
    [RECORD_TASK_ADDED] = { "task.added", "id", .target = "queue", .key = "key" },
    [RECORD_TASK_CHANGED] = { "task.changed", "id", "worker", "queue", .value = "outcome", .count = "attempt" },
    [RECORD_QUEUE_DELETED] = { "queue.deleted", .target = "queue" },
    [RECORD_ASKED] = { "question.asked", "id", "from", "to", .value = "payload", .is_private = true },
    [RECORD_ANSWERED] = { "question.closed", "id", "from", "to", .value = "payload", .detail = "failure",
                          .is_private = true },
    [RECORD_PUBLISHED] = { "topic.published", "topicSeq", "from", "topic", .value = "payload" },
    [RECORD_LOSS] = { "session.damaged", "firstMissingId", .count = "lastMissingId" },
    [RECORD_SETTLED] = { "agent.settled", .name = "name" },
    [RECORD_NOTED] = { "", .name = "name", .value = "data" },
    [RECORD_A2A_STEP] = { "a2a.task", .name = "name", .target = "task", .is_private = true },
};

bool record_is_event(const struct record *record)
{
    return shapes[record->type].type && !(record->flags & FLAG_RENEWAL);
}

struct slice event_type(const struct record *event)
{
    return event->type == RECORD_NOTED ? event->label : slice_of(shapes[event->type].type);
}

void event_note(struct session *session, struct slice type, struct slice name, struct slice data)
{
    session_commit(session, &(struct record){ .type = RECORD_NOTED, .label = type, .name = name, .value = data });
}

void event_keep(struct session *session, const struct record *record)
{
    const struct shape *shape = &shapes[record->type];
    /* The usual case, which needs no copy. */
    if (shape->value && record->value.size <= VALUE_KEPT_MAX && !record->key.size && !record->detail.size) {
        history_append(&session->events, record, session->limits->history_items, session->limits->history_bytes);
        return;
    }
    struct record event = *record;
    if (shape->value && event.value.size > VALUE_KEPT_MAX)
        event.omitted = event.value.size;
    if (!shape->value || event.omitted)
        event.value = NO_SLICE;
    if (!shape->key)
        event.key = NO_SLICE;
    if (!shape->detail)
        event.detail = NO_SLICE;
    history_append(&session->events, &event, session->limits->history_items, session->limits->history_bytes);
}

bool event_is_visible(const struct record *event, struct slice name)
{
    if (name.data && event->type == RECORD_NOTED)
        return !event->name.size || slice_equals(event->name, name);
    return !name.data || !shapes[event->type].is_private || !event->target.size || slice_equals(event->name, name) ||
           slice_equals(event->target, name);
}

static void emit_particulars(const struct record *event, struct buffer *out)
{
    switch (event->type) {
    case RECORD_COMPLETED:
    case RECORD_ENDED:
    case RECORD_RESTARTED:
        if (event->code)
            emit_number(out, "exitCode", event->code - 1);
        emit_number_if(out, "signal", event->signal);
        break;
    case RECORD_MESSAGE:
        if (!event->target.size)
            emit_raw(out, "to", NO_SLICE);
        emit_text(out, "priority", message_priority(event->flags));
        break;
    case RECORD_TASK_ADDED:
    case RECORD_TASK_CHANGED:
        emit_text(out, "state", task_state_name((enum task_state)event->code));
        break;
    case RECORD_A2A_STEP:
        emit_text(out, "state", a2a_phase_name((enum a2a_phase)event->code));
        break;
    default:
        break;
    }
}

static void emit_start(uint64_t seq, struct slice type, uint64_t time_ms, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_number(out, "seq", seq);
    emit_string(out, "type", type);
    emit_time(out, "timestamp", time_ms);
}

void event_emit(const struct record *event, struct buffer *out)
{
    const struct shape *shape = &shapes[event->type];
    const struct {
        const char *key;
        struct slice text;
    } strings[] = { { shape->name, event->name },
                    { shape->target, event->target },
                    { shape->key, event->key },
                    { shape->label, event->label },
                    { shape->detail, event->detail } };
    emit_start(event->seq, event_type(event), event->time_ms, out);
    emit_number_if(out, shape->id, shape->id ? event->id : 0);
    for (size_t index = 0; index < COUNT_OF(strings); index++)
        if (strings[index].key)
            emit_string_if(out, strings[index].key, strings[index].text);
    emit_number_if(out, shape->count, shape->count ? event->count : 0);
    emit_particulars(event, out);
    /* A summary is text; every other value is JSON. */
    if (event->value.size && shape->value)
        (event->type == RECORD_COMPLETED ? emit_string : emit_raw)(out, shape->value, event->value);
    emit_number_if(out, "omittedBytes", event->omitted);
    emit_close(out, '}');
}

void event_emit_gap(uint64_t after, uint64_t last, uint64_t now_ms, struct buffer *out)
{
    emit_start(last, SLICE("gap"), now_ms, out);
    emit_number(out, "firstMissing", after + 1);
    emit_number(out, "lastMissing", last);
    emit_close(out, '}');
}
