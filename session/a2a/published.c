#include "session/a2a/published.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/fields.h"
#include "session/a2a/forms.h"
#include "session/internal.h"
#include "session/turn.h"

struct incoming {
    struct slice message_id, task_id, context_id;
    struct json role, parts;
};

static const struct field incoming_fields[] = {
    { FIELD("messageId", FIELD_STRING, struct incoming, message_id), true },
    { FIELD("role", FIELD_ANY, struct incoming, role), true },
    { FIELD("parts", FIELD_ARRAY, struct incoming, parts), true },
    { FIELD("taskId", FIELD_STRING, struct incoming, task_id) },
    { FIELD("contextId", FIELD_STRING, struct incoming, context_id) },
    { 0 },
};

/* The record of a step that changes nothing but the phase. */
static struct record step_of(const struct a2a_task *task, enum a2a_phase phase)
{
    return (struct record){ .type = RECORD_A2A_STEP,
                            .name = task->agent,
                            .target = task->entry.key,
                            .id = task->question_id,
                            .count = task->inquiry_id,
                            .code = phase };
}

static void take_step(struct session *session, const struct a2a_task *task, enum a2a_phase phase)
{
    struct record step = step_of(task, phase);
    session_commit(session, &step);
}

/* Commits the step with the agent's words, which are a payload. */
static void say(struct session *session, const struct a2a_task *task, struct record step, struct slice payload)
{
    BUFFER_AUTO struct buffer message = { 0 };
    ARENA_AUTO struct arena arena = { 0 };
    emit_open(&message, NULL, '{');
    emit_text(&message, "messageId", arena_format(&arena, "%s-%zu", task->entry.key.data, a2a_step_count(task)));
    emit_text(&message, "role", "ROLE_AGENT");
    a2a_emit_parts(payload, &message);
    emit_string(&message, "taskId", task->entry.key);
    emit_string(&message, "contextId", task->context_id);
    emit_close(&message, '}');
    step.value = buffer_slice(&message);
    session_commit(session, &step);
}

static struct member *caller_of(const struct session *session, const struct a2a_task *task)
{
    struct member *caller = member_find(session, task->entry.key);
    return caller && slice_is(caller->sandbox_id, A2A_CALLER) ? caller : NULL;
}

static bool has_reached_agent(struct member *agent, uint64_t id)
{
    struct lane *lane;
    const struct slot *slot = agent ? mailbox_find(agent, id, &lane) : NULL;
    return !slot || slot->deliveries || slot->seen || slot->holder;
}

/* An agent that has not had the question never will, and one that has is told to stop. */
static void withdraw_question(struct session *session, const struct a2a_task *task, const char *why)
{
    BUFFER_AUTO struct buffer notice = { 0 };
    struct member *agent = member_find(session, task->agent);
    const struct question *question = question_find(session, task->question_id);
    if (!agent || !question || question->answerer.size)
        return;
    emit_open(&notice, NULL, '{');
    emit_number(&notice, "id", task->question_id);
    emit_string(&notice, "task", task->entry.key);
    emit_text(&notice, "reason", why);
    emit_close(&notice, '}');
    if (question_is_open(question) && has_reached_agent(agent, task->question_id))
        mail_notify(session, task->agent, "shoal.task_withdrawn", &notice);
    mail_acknowledge_one(session, agent, task->question_id);
}

static void dismiss_caller(struct session *session, const struct a2a_task *task, const char *why)
{
    struct member *caller = caller_of(session, task);
    if (!caller)
        return;
    questions_abandon(session, caller->name, why);
    member_unregister(session, caller);
}

static void give_up(struct session *session, const struct a2a_task *task, enum a2a_phase phase, const char *why)
{
    BUFFER_AUTO struct buffer words = { 0 };
    emit_text(&words, NULL, why);
    withdraw_question(session, task, why);
    dismiss_caller(session, task, phase == A2A_CANCELED ? "was canceled" : "has failed");
    say(session, task, step_of(task, phase), buffer_slice(&words));
}

static void complete(struct session *session, const struct a2a_task *task, struct slice answer)
{
    BUFFER_AUTO struct buffer artifact = { 0 };
    buffer_append_text(&artifact, "{\"artifactId\":\"answer\",\"name\":\"answer\"");
    a2a_emit_parts(answer, &artifact);
    emit_close(&artifact, '}');
    struct record step = step_of(task, A2A_COMPLETED);
    step.detail = buffer_slice(&artifact);
    dismiss_caller(session, task, "is complete");
    session_commit(session, &step);
}

static bool is_open_question(const struct session *session, uint64_t id)
{
    const struct question *question = question_find(session, id);
    return question && question_is_open(question);
}

/* A further question waits in the caller's mailbox until the one before it has its answer. */
static bool relay(struct session *session, const struct a2a_task *task, const struct message *message,
                  struct error *error)
{
    bool is_inquiry = message->flags & FLAG_EXPECTS_REPLY;
    if (is_inquiry && (task->inquiry_id || !is_open_question(session, message->id)))
        return true;
    /* What the team says to everyone is not for outsiders. */
    if (message->to.size && !(message->flags & FLAG_SYSTEM)) {
        if (!session_check_room(session, 0, message->payload.size, "tasks", error))
            return false;
        struct record step = step_of(task, is_inquiry || task->inquiry_id ? A2A_INPUT_REQUIRED : A2A_WORKING);
        step.count = is_inquiry ? message->id : step.count;
        say(session, task, step, message->payload);
    }
    mail_acknowledge_one(session, caller_of(session, task), message->id);
    return true;
}

/* In the order of sending, whatever the priority. */
static const struct slot *next_mail(const struct member *member, uint64_t after)
{
    const struct slot *steer = lane_from(&member->mailbox.lanes[LANE_STEER], after + 1);
    const struct slot *normal = lane_from(&member->mailbox.lanes[LANE_NORMAL], after + 1);
    return steer && (!normal || steer->id < normal->id) ? steer : normal;
}

static bool relay_mail(struct session *session, const struct a2a_task *task, struct error *error)
{
    const struct member *caller = caller_of(session, task);
    if (!caller)
        return fail(error, STATUS_FAILED, "the task's caller was unregistered");
    uint64_t after = 0;
    for (const struct slot *slot; (slot = next_mail(caller, after));) {
        after = slot->id;
        if (!relay(session, task, slot->message, error))
            return false;
    }
    return true;
}

static bool check_at_work(const struct session *session, struct slice name, struct error *error)
{
    const struct member *agent = member_find(session, name);
    /* Its report is the only end that Shoal learns of for an agent it did not spawn. */
    bool has_ended = !agent || (member_is_spawned(agent) ? agent->phase == PHASE_ENDED : agent->completion.time_ms > 0);
    if (session->closed_ms)
        return fail(error, STATUS_RECIPIENT_ENDED, "the session was closed");
    return !has_ended || fail(error, STATUS_RECIPIENT_ENDED, "'%.*s' has ended", SLICE_ARGS(name));
}

static void take_answer(struct session *session, const struct a2a_task *task, const struct question *question)
{
    const struct member *agent = member_find(session, task->agent);
    if (!task->inquiry_id || !agent || !member_is_driven(agent)) {
        complete(session, task, question->answer);
        return;
    }
    /* A model that has asked for input may stop waiting. The end of its turn answers for it, but is no result. */
    struct record step = step_of(task, A2A_INPUT_REQUIRED);
    step.id = 0;
    say(session, task, step, question->answer);
}

/* False if the task has to fail. */
static bool advance(struct session *session, const struct a2a_task *task, struct error *error)
{
    enum a2a_phase phase = a2a_last_step(task)->phase;
    if (phase == A2A_SUBMITTED && has_reached_agent(member_find(session, task->agent), task->question_id))
        take_step(session, task, A2A_WORKING);
    if (task->question_id && task->inquiry_id && !is_open_question(session, task->inquiry_id)) {
        struct record step = step_of(task, A2A_WORKING);
        step.count = 0;
        session_commit(session, &step);
    }
    if (!relay_mail(session, task, error))
        return false;
    const struct question *question = question_find(session, task->question_id);
    if (task->question_id && !question)
        return fail(error, STATUS_FAILED, "the answer gave way to newer ones before it was read");
    if (question && question->failure.size)
        return fail(error, STATUS_FAILED, "%s", question->failure.data);
    if (!question || question_is_open(question))
        return check_at_work(session, task->agent, error);
    take_answer(session, task, question);
    return true;
}

uint64_t a2a_tasks_tend(struct session *session)
{
    uint64_t next_ms = CLOCK_NEVER;
    LIST_EACH (struct a2a_task, task, &session->a2a->open_tasks, open) {
        struct error error;
        if (!advance(session, task, &error))
            give_up(session, task, A2A_FAILED, error.text);
        if (!link_is_listed(&task->open))
            continue;
        uint64_t due_ms = a2a_last_step(task)->time_ms + publication_find(session, task->agent)->timeout_ms;
        if (due_ms <= session->now_ms)
            give_up(session, task, A2A_FAILED, "the task timed out");
        else
            next_ms = lesser(next_ms, due_ms);
    }
    return next_ms;
}

struct a2a_task *a2a_task_require(const struct session *session, struct slice agent, struct slice id,
                                  struct error *error)
{
    struct a2a_task *task = a2a_task_find(session, id);
    if (task && slice_equals(task->agent, agent))
        return task;
    error_set(error, STATUS_NOT_FOUND, "there is no task '%.*s'", SLICE_ARGS(slice_head(id, NAME_SIZE_MAX)));
    return NULL;
}

bool a2a_task_cancel(struct session *session, struct a2a_task *task, struct error *error)
{
    enum a2a_phase phase = a2a_last_step(task)->phase;
    if (!a2a_is_final(phase))
        give_up(session, task, A2A_CANCELED, "the task was canceled");
    else if (phase != A2A_CANCELED)
        return fail(error, STATUS_WRONG_STATE, "the task is over: %s", a2a_phase_name(phase));
    return true;
}

bool publication_set(struct session *session, const struct publication *wanted, struct error *error)
{
    struct slice name = wanted->entry.key;
    if (!slice_is(name, ORCHESTRATOR) && !member_require(session, name, error))
        return false;
    session_commit(session, &(struct record){ .type = RECORD_A2A_PUBLICATION,
                                              .name = name,
                                              .key = wanted->nonce,
                                              .value = wanted->card,
                                              .duration_ms = wanted->timeout_ms });
    return true;
}

void publication_remove(struct session *session, struct slice agent)
{
    if (!publication_find(session, agent))
        return;
    LIST_EACH (struct a2a_task, task, &session->a2a->open_tasks, open)
        if (slice_equals(task->agent, agent))
            give_up(session, task, A2A_CANCELED, "the agent is no longer published");
    session_commit(session, &(struct record){ .type = RECORD_A2A_PUBLICATION, .name = agent });
}

/* The caller's message as the task's history has it, with both ids filled in. */
static void emit_kept_message(struct json message, struct slice task_id, struct slice context_id, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_string(out, "taskId", task_id);
    emit_string(out, "contextId", context_id);
    SCAN_EACH (entry, message)
        if (!scan_string_is(entry.key, SLICE("taskId")) && !scan_string_is(entry.key, SLICE("contextId")))
            buffer_format(out, ",%.*s:%.*s", SLICE_ARGS(entry.key.text), SLICE_ARGS(entry.value.text));
    emit_close(out, '}');
}

/* These two pass the letter on, and complete the step that keeps it. */
static bool open_task(struct session *session, struct letter *letter, struct record *step, struct error *error)
{
    /* Outsiders must not be able to take the seats that the team needs for its own agents. */
    uint64_t open_max = session->limits->agents / 2;
    if (session->a2a->open_count >= open_max)
        return fail(error, STATUS_LIMIT_REACHED, "%" PRIu64 " tasks are open, which is the limit", open_max);
    struct member *caller = member_register(session, letter->from, SLICE(A2A_CALLER), error);
    step->id = caller ? question_ask(session, letter, error) : 0;
    if (caller && !step->id)
        member_unregister(session, caller);
    return step->id;
}

static bool continue_task(struct session *session, struct letter *letter, struct record *step, struct error *error)
{
    uint64_t inquiry_id = step->count;
    step->count = 0;
    if (!step->id) {
        step->id = question_ask(session, letter, error);
        if (step->id)
            question_abandon(session, inquiry_id, letter->from, "has answered with a new question");
        return step->id;
    }
    if (inquiry_id)
        return question_answer(session, inquiry_id, letter->from, letter->payload, error);
    /* An agent in the middle of a turn would otherwise read it only when the task is over. */
    letter->flags = has_reached_agent(member_find(session, letter->to), step->id) ? FLAG_STEER : 0;
    letter->type = SLICE("a2a.message");
    return mail_send(session, letter, error);
}

static bool check_continuable(const struct a2a_task *task, const struct incoming *incoming, struct error *error)
{
    enum a2a_phase phase = a2a_last_step(task)->phase;
    if (incoming->context_id.size && !slice_equals(incoming->context_id, task->context_id))
        return fail(error, STATUS_INVALID_PARAMS, "the task belongs to another contextId");
    return !a2a_is_final(phase) ||
           fail(error, STATUS_UNSUPPORTED, "the task is over (%s); leave out taskId to start another in its context",
                a2a_phase_name(phase));
}

static bool read_incoming(struct json message, struct incoming *incoming, struct arena *arena, struct error *error)
{
    if (!fields_read(incoming_fields, message, incoming, arena, error) || !a2a_check_parts(incoming->parts, error) ||
        !name_check(incoming->message_id, "messageId", error) ||
        (incoming->context_id.size && !name_check(incoming->context_id, "contextId", error)))
        return false;
    return scan_string_is(incoming->role, SLICE("ROLE_USER")) || slice_is(incoming->role.text, "1") ||
           fail(error, STATUS_INVALID_PARAMS, "role must be ROLE_USER");
}

static struct a2a_task *repeat(const struct a2a_step *earlier, const struct incoming *incoming, struct error *error)
{
    if (slice_equals(scan_get((struct json){ earlier->message, KIND_OBJECT }, "parts").text, incoming->parts.text) &&
        (!incoming->task_id.size || slice_equals(incoming->task_id, earlier->task->entry.key)))
        return earlier->task;
    error_set(error, STATUS_INVALID_PARAMS, "this messageId was used for another message");
    return NULL;
}

/* `task` is NULL for a new one. */
static struct a2a_task *take_in(struct session *session, const struct a2a_task *task, struct record step,
                                struct json parts, struct error *error)
{
    BUFFER_AUTO struct buffer payload = { 0 };
    a2a_emit_payload(parts, &payload);
    struct letter letter = { step.target, step.name, SLICE("a2a.task"), buffer_slice(&payload) };
    bool is_rejected = !task && !check_at_work(session, step.name, error);
    if (!is_rejected && (!session_check_room(session, 0, step.value.size, "tasks", error) ||
                         !(task ? continue_task : open_task)(session, &letter, &step, error)))
        return NULL;
    session_commit(session, &step);
    struct a2a_task *accepted = a2a_task_find(session, step.target);
    if (is_rejected)
        give_up(session, accepted, A2A_REJECTED, error->text);
    return accepted;
}

struct a2a_task *a2a_task_send(struct session *session, const struct a2a_request *request, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer message = { 0 };
    struct incoming incoming = { 0 };
    if (!read_incoming(request->message, &incoming, &arena, error))
        return NULL;
    struct slice key =
        slice_of(arena_format(&arena, "%.*s\n%.*s", SLICE_ARGS(request->agent), SLICE_ARGS(incoming.message_id)));
    const struct a2a_step *earlier = table_find(&session->a2a->messages, key);
    if (earlier)
        return repeat(earlier, &incoming, error);
    if (request->is_repeat) {
        error_set(error, STATUS_NOT_FOUND, "the task is no longer kept");
        return NULL;
    }
    struct a2a_task *task = NULL;
    struct record step = { .type = RECORD_A2A_STEP, .name = request->agent, .target = request->new_task_id };
    step.key = incoming.context_id.size ? incoming.context_id : request->new_context_id;
    if (incoming.task_id.size) {
        task = a2a_task_require(session, request->agent, incoming.task_id, error);
        if (!task || !check_continuable(task, &incoming, error))
            return NULL;
        step = step_of(task, a2a_last_step(task)->phase == A2A_SUBMITTED ? A2A_SUBMITTED : A2A_WORKING);
        step.key = task->context_id;
    }
    emit_kept_message(request->message, step.target, step.key, &message);
    step.label = key;
    step.value = buffer_slice(&message);
    return take_in(session, task, step, incoming.parts, error);
}
