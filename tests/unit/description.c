#include "tests/unit/description.h"

#include "common/emit.h"
#include "session/a2a/state.h"
#include "session/context.h"
#include "session/event.h"
#include "session/question.h"
#include "session/queue.h"
#include "session/topic.h"
#include "session/webhook.h"

#define NUMBERS(out, ...)                                                                                              \
    add_numbers(out, (const uint64_t[]){ __VA_ARGS__ }, COUNT_OF(((const uint64_t[]){ __VA_ARGS__ })))
#define TEXTS(out, ...)                                                                                                \
    add_texts(out, (const struct slice[]){ __VA_ARGS__ }, COUNT_OF(((const struct slice[]){ __VA_ARGS__ })))

static void add_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t index = 0; index < count; index++)
        emit_number(out, NULL, numbers[index]);
}

static void add_texts(struct buffer *out, const struct slice *texts, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        buffer_append_byte(out, '|');
        buffer_append(out, texts[index]);
    }
}

static void describe_lane(const struct lane *lane, struct buffer *out)
{
    buffer_append_text(out, "\nlane");
    for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot)) {
        const struct message *message = slot->message;
        buffer_append_text(out, "\nmail");
        NUMBERS(out, slot->id, slot->deliveries, slot->strikes, slot->seen, message->flags, message->mailboxes);
        TEXTS(out, message->from, message->to, message->type, message->json);
    }
}

static void describe_member(const struct member *member, struct buffer *out)
{
    const struct completion *completion = &member->completion;
    buffer_append_text(out, "\nmember");
    TEXTS(out, member->name, member->sandbox_id, member->provider, member->plan, member->parent, member->stop_reason,
          completion->status, completion->summary, completion->reason, member->ending.reason);
    NUMBERS(out, member->serial, member->joined_ms, member->phase, member->attempt, member->attempts_max,
            member->deadline_ms, member->flags, member->ended_ms, completion->time_ms, completion->is_final,
            member->ending.has_exit_code, member->ending.exit_code, member->ending.signal, member->mailbox.count,
            member->mailbox.bytes);
    TEXTS(out, member->turns.last_words, member->turns.collected);
    emit_base64(out, NULL, (struct slice){ (const char *)&member->turns.tally, sizeof member->turns.tally });
    for (int kind = 0; kind < LANE_COUNT; kind++)
        describe_lane(&member->mailbox.lanes[kind], out);
}

static void describe_context(const struct session *session, struct buffer *out)
{
    TABLE_EACH (struct context_entry, entry, &session->context) {
        buffer_append_text(out, "\ncontext");
        emit_string(out, NULL, entry->entry.key);
        NUMBERS(out, entry->version, entry->expires_ms, entry->is_claim);
        TEXTS(out, entry->writer, entry->value);
    }
}

static void describe_queue(const struct queue *queue, struct buffer *out)
{
    for (int state = 0; state < TASK_STATE_COUNT; state++)
        LIST_EACH (struct task, task, &queue->tasks[state], in_state) {
            buffer_append_text(out, "\ntask");
            NUMBERS(out, task->id, task->state, queue->counts[state], task->attempt, task->attempts_max, task->lease_ms,
                    task->unfinished, task->dependents.size);
            TEXTS(out, queue->entry.key, task->keyed.key, task->after, task->worker, task->outcome, task->payload);
        }
}

static void describe_questions(const struct session *session, struct buffer *out)
{
    TABLE_EACH (struct question, question, &session->questions) {
        buffer_append_text(out, "\nquestion");
        NUMBERS(out, question->id, question->asked_ms, question_is_open(question));
        TEXTS(out, question->from, question->to, question->answerer, question->failure, question->payload,
              question->answer);
    }
    LIST_EACH (struct question, question, &session->closed_questions, closed)
        NUMBERS(out, question->id);
}

static void describe_a2a_task(const struct a2a_task *task, struct buffer *out)
{
    buffer_append_text(out, "\na2a task");
    NUMBERS(out, task->question_id, task->inquiry_id, link_is_listed(&task->open));
    TEXTS(out, task->entry.key, task->agent, task->context_id);
    for (size_t index = 0; index < a2a_step_count(task); index++) {
        const struct a2a_step *step = a2a_step_at(task, index);
        NUMBERS(out, step->phase, step->seq, step->time_ms);
        TEXTS(out, step->entry.key, step->message, step->artifact);
    }
}

static void describe_a2a(const struct a2a *a2a, struct buffer *out)
{
    TABLE_EACH (struct publication, publication, &a2a->publications) {
        NUMBERS(out, publication->timeout_ms, a2a->open_count, a2a->finished_bytes, a2a->messages.count);
        TEXTS(out, publication->entry.key, publication->nonce, publication->card);
    }
    TABLE_EACH (struct a2a_task, task, &a2a->tasks)
        describe_a2a_task(task, out);
    TABLE_EACH (struct a2a_remote, remote, &a2a->remotes) {
        buffer_append_text(out, "\nremote");
        NUMBERS(out, remote->timeout_ms);
        TEXTS(out, remote->entry.key, remote->endpoint, remote->token);
        TABLE_EACH (struct a2a_thread, thread, &remote->threads) {
            NUMBERS(out, thread->is_accepted ? thread->message_id : 0);
            TEXTS(out, thread->entry.key, thread->context_id, thread->task_id);
        }
    }
}

static void describe_history(const struct history *history, void (*emit)(const struct record *, struct buffer *),
                             struct buffer *out)
{
    buffer_append_text(out, "\nhistory");
    NUMBERS(out, history->last_seq, history->floor, history->bytes);
    struct history_reader reader = history_read(history, 0);
    for (struct record record; history_next(&reader, &record);) {
        buffer_append_byte(out, '\n');
        emit(&record, out);
    }
}

void describe_session(const struct session *session, struct buffer *out)
{
    buffer_append_text(out, "session");
    NUMBERS(out, session->created_ms, session->closed_ms, session->last_message_id, session->last_member_serial,
            session->last_task_id, session->last_webhook_id, session->context_floor, session->live_sandboxes,
            session->mail_count, session->mail_bytes, session->data_bytes, session->closed_question_count,
            session->answer_bytes);
    TEXTS(out, session->nonce, session->token_digest);
    add_numbers(out, BUFFER_ITEMS(&session->dropped_ids, uint64_t), BUFFER_COUNT(&session->dropped_ids, uint64_t));
    TABLE_EACH (struct member, member, &session->members)
        describe_member(member, out);
    describe_context(session, out);
    TABLE_EACH (struct queue, queue, &session->queues)
        describe_queue(queue, out);
    describe_questions(session, out);
    if (session->a2a)
        describe_a2a(session->a2a, out);
    TABLE_EACH (struct webhook, webhook, &session->webhooks) {
        buffer_append_text(out, "\nwebhook");
        NUMBERS(out, webhook->id, webhook->cursor);
        TEXTS(out, webhook->url, webhook->pattern, webhook->secret);
    }
    LIST_EACH (struct table_entry, used, &session->idempotency_keys.order, order) {
        buffer_append_text(out, "\nkey");
        emit_string(out, NULL, used->key);
    }
    describe_history(&session->events, event_emit, out);
    describe_history(&session->topics, topic_emit, out);
}

const char *description_compare(struct slice expected, const struct session *session, struct arena *arena)
{
    BUFFER_AUTO struct buffer description = { 0 };
    describe_session(session, &description);
    for (struct slice found = buffer_slice(&description); expected.size || found.size;) {
        struct slice expected_line = slice_split(&expected, '\n'), found_line = slice_split(&found, '\n');
        if (!slice_equals(expected_line, found_line))
            return arena_format(arena, "expected '%.*s' but found '%.*s'", SLICE_ARGS(slice_head(expected_line, 300)),
                                SLICE_ARGS(slice_head(found_line, 300)));
    }
    return NULL;
}
