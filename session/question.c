#include "session/question.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "session/internal.h"
#include "session/turn.h"

enum {
    CLOSED_KEPT_MAX = 1000,
    /* Nobody can delete an answer, so old ones give way at this fraction of the data limit, or they would fill it. */
    ANSWERS_SHARE_DIVISOR = 4,
};

struct question *question_find(const struct session *session, uint64_t id)
{
    return table_find(&session->questions, table_number_key(&id));
}

uint64_t question_ask(struct session *session, const struct letter *letter, struct error *error)
{
    struct record record = { .type = RECORD_ASKED,
                             .id = session->last_message_id + 1,
                             .name = letter->from,
                             .target = letter->to,
                             .label = letter->type,
                             .value = letter->payload,
                             .key = letter->key };
    uint64_t earlier = idempotency_find(session, &record);
    if (earlier)
        return earlier;
    size_t open_count = session->questions.count - session->closed_question_count;
    if (!name_check(letter->type, "type", error) || (letter->key.size && !name_check(letter->key, "key", error)) ||
        !session_check_room(session, open_count, letter->payload.size, "questions", error))
        return 0;
    struct letter carrier = *letter;
    carrier.flags |= FLAG_EXPECTS_REPLY;
    bool is_for_person = slice_is(letter->to, HUMAN) && !member_find(session, letter->to);
    if (!is_for_person && !mail_send(session, &carrier, error))
        return 0;
    session_commit(session, &record);
    return record.id;
}

static void close_question(struct session *session, const struct question *question, struct record record)
{
    record.type = RECORD_ANSWERED;
    record.id = question->id;
    record.target = question->from;
    session_commit(session, &record);
}

bool question_answer(struct session *session, uint64_t id, struct slice answerer, struct slice answer,
                     struct error *error)
{
    const struct question *question = question_find(session, id);
    if (!question)
        return fail(error, STATUS_NOT_FOUND, "there is no question %" PRIu64, id);
    if (!slice_equals(answerer, question->to) && !slice_is(answerer, ORCHESTRATOR))
        return fail(error, STATUS_FORBIDDEN, "question %" PRIu64 " is for '%s'", id, question->to.data);
    if (question->failure.size)
        return fail(error, STATUS_ALREADY_ANSWERED, "question %" PRIu64 " is over: %s", id, question->failure.data);
    if (!question_is_open(question))
        return (slice_equals(answerer, question->answerer) && slice_equals(answer, question->answer)) ||
               fail(error, STATUS_ALREADY_ANSWERED, "question %" PRIu64 " was answered by '%s'", id,
                    question->answerer.data);
    if (!session_check_room(session, 0, answer.size, "questions", error))
        return false;
    close_question(session, question, (struct record){ .name = answerer, .value = answer });
    struct member *asked = member_find(session, question->to);
    if (asked)
        mail_acknowledge_one(session, asked, id);
    turn_mail_answer(session, question);
    return true;
}

void question_abandon(struct session *session, uint64_t id, struct slice name, const char *why)
{
    const struct question *question = question_find(session, id);
    if (!question || !question_is_open(question))
        return;
    ARENA_AUTO struct arena arena = { 0 };
    const char *failure = name.data ? arena_format(&arena, "'%.*s' %s", SLICE_ARGS(name), why) : why;
    close_question(session, question, (struct record){ .detail = slice_of(failure) });
}

void question_withdraw(struct session *session, const struct question *question)
{
    question_abandon(session, question->id, NO_SLICE, "it was withdrawn");
}

void questions_abandon(struct session *session, struct slice name, const char *why)
{
    /* Closing one question can make room by removing another, so the ids are gathered first. */
    BUFFER_AUTO struct buffer ids = { 0 };
    TABLE_EACH (struct question, question, &session->questions)
        if (!name.data || slice_equals(question->from, name) || slice_equals(question->to, name))
            BUFFER_PUSH(&ids, question->id);
    for (size_t index = 0; index < BUFFER_COUNT(&ids, uint64_t); index++)
        question_abandon(session, BUFFER_ITEMS(&ids, uint64_t)[index], name, why);
}

static void remove_question(struct session *session, struct question *question)
{
    session->data_bytes -= question->payload.size + question->answer.size;
    session->answer_bytes -= question->answer.size;
    session->closed_question_count -= !question_is_open(question);
    table_remove(&session->questions, &question->entry);
    list_remove(&question->closed);
    struct slice *owned[] = { &question->type,     &question->from,   &question->to,     &question->payload,
                              &question->answerer, &question->answer, &question->failure };
    for (size_t index = 0; index < COUNT_OF(owned); index++)
        slice_free(owned[index]);
    free(question);
}

static void apply_asked(struct session *session, const struct record *record)
{
    struct question *question = memory_zeroed(sizeof *question);
    *question = (struct question){ .id = record->id,
                                   .asked_ms = record->time_ms,
                                   .from = slice_copy(record->name),
                                   .to = slice_copy(record->target),
                                   .type = slice_copy(record->label),
                                   .payload = slice_copy(record->value) };
    table_insert(&session->questions, &question->entry, table_number_key(&question->id));
    session->data_bytes += record->value.size;
    session->last_message_id = greater(session->last_message_id, record->id);
    idempotency_remember(session, record);
}

/* The newest always stays, for its asker to fetch. */
static bool keeps_too_many_closed(const struct session *session)
{
    return session->closed_question_count > CLOSED_KEPT_MAX ||
           (session->closed_question_count > 1 &&
            session->answer_bytes > session->limits->data_bytes / ANSWERS_SHARE_DIVISOR);
}

static void apply_answered(struct session *session, struct question *question, const struct record *record)
{
    question->answerer = slice_copy(record->name);
    question->answer = slice_copy(record->value);
    question->failure = slice_copy(record->detail);
    session->data_bytes += record->value.size - question->payload.size;
    slice_free(&question->payload);
    list_append(&session->closed_questions, &question->closed);
    session->closed_question_count++;
    session->answer_bytes += record->value.size;
    while (keeps_too_many_closed(session))
        remove_question(session, LIST_FIRST_OF(&session->closed_questions, struct question, closed));
}

void question_apply(struct session *session, const struct record *record)
{
    struct question *question = question_find(session, record->id);
    if (record->type == RECORD_ASKED && !question)
        apply_asked(session, record);
    else if (record->type == RECORD_ANSWERED && question && question_is_open(question))
        apply_answered(session, question, record);
}

void questions_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct question, question, &session->questions)
        snapshot_add(snapshot, (struct record){ .type = RECORD_ASKED,
                                                .id = question->id,
                                                .time_ms = question->asked_ms,
                                                .name = question->from,
                                                .target = question->to,
                                                .label = question->type,
                                                .value = question->payload });
    LIST_EACH (struct question, question, &session->closed_questions, closed)
        snapshot_add(snapshot, (struct record){ .type = RECORD_ANSWERED,
                                                .id = question->id,
                                                .name = question->answerer,
                                                .value = question->answer,
                                                .detail = question->failure });
}

void questions_clear(struct session *session)
{
    TABLE_EACH (struct question, question, &session->questions)
        remove_question(session, question);
    table_fini(&session->questions);
}
