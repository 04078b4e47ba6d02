#include <inttypes.h>

#include "broker/methods/handlers.h"
#include "session/turn.h"

bool handle_ask(struct call *call)
{
    struct letter letter = call_letter(call);
    letter.type = letter.type.size ? letter.type : SLICE("question");
    uint64_t id = question_ask(call->session, &letter, call->error);
    emit_number(call->result, "id", id);
    return id;
}

static const struct question *find_own(struct call *call)
{
    const struct question *question = question_find(call->session, call->args.id.value);
    if (question && (call->peer->credential != CREDENTIAL_AGENT || slice_equals(question->from, call->member->name)))
        return question;
    error_set(call->error, STATUS_NOT_FOUND, "you have no question %" PRIu64, call->args.id.value);
    return NULL;
}

bool handle_withdraw(struct call *call)
{
    const struct question *question = find_own(call);
    if (question)
        question_withdraw(call->session, question);
    return question && call_ok(call);
}

bool handle_answer(struct call *call)
{
    const struct question *question = find_own(call);
    if (!question)
        return false;
    if (question->failure.size)
        return fail(call->error, STATUS_RECIPIENT_ENDED, "there will be no answer: %s", question->failure.data);
    if (question_is_open(question)) {
        emit_raw(call->result, "answer", NO_SLICE);
        call_wait(call, &call->room->waiting[CHANGE_QUESTIONS], call->args.wait.value);
        return true;
    }
    if (member_is_driven(call->member) && store_is_writable(&call->broker->store))
        turn_withdraw_answer(call->session, call->member, question);
    emit_open(call->result, "answer", '{');
    emit_string(call->result, "from", question->answerer);
    emit_raw(call->result, "payload", question->answer);
    emit_close(call->result, '}');
    return true;
}

bool handle_reply(struct call *call)
{
    return question_answer(call->session, call->args.id.value, call->member->name, call_payload(call), call->error) &&
           call_ok(call);
}

bool handle_inbox(struct call *call)
{
    size_t count = 0;
    emit_open(call->result, "questions", '[');
    TABLE_EACH (struct question, question, &call->session->questions) {
        bool is_for_person = slice_is(question->to, ORCHESTRATOR) || !member_find(call->session, question->to);
        if (!question_is_open(question) || !is_for_person || !call_has_room(call))
            continue;
        emit_open(call->result, NULL, '{');
        emit_number(call->result, "id", question->id);
        emit_string(call->result, "from", question->from);
        emit_string(call->result, "type", question->type.size ? question->type : SLICE("question"));
        emit_raw(call->result, "payload", question->payload);
        emit_time(call->result, "timestamp", question->asked_ms);
        emit_close(call->result, '}');
        count++;
    }
    emit_close(call->result, ']');
    if (!count && !call->session->closed_ms)
        call_wait(call, &call->room->waiting[CHANGE_QUESTIONS], call->args.wait.value);
    return true;
}
