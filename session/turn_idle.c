/* A team in which nothing more will happen by itself. */
#include "common/emit.h"
#include "session/a2a/state.h"
#include "session/event.h"
#include "session/internal.h"
#include "session/queue.h"
#include "session/turn.h"

bool member_awaits_person(const struct session *session, const struct member *member)
{
    if (session->questions.count == session->closed_question_count)
        return false;
    TABLE_EACH (struct question, question, &session->questions)
        if (question_is_open(question) && slice_equals(question->from, member->name) &&
            (slice_is(question->to, ORCHESTRATOR) || !member_find(session, question->to)))
            return true;
    return false;
}

static bool is_idle(const struct session *session, const struct member *member)
{
    return member->turns.tally.flags & TURN_IDLE && member->phase == PHASE_RUNNING && !member->completion.time_ms &&
           !turn_is_due(member) && !member_awaits_person(session, member) && !publication_find(session, member->name);
}

/* Shoal cannot tell what any other kind of agent is about to do, until that has reported its result. */
static bool is_finished(const struct member *member)
{
    if (slice_is(member->sandbox_id, A2A_REMOTE))
        return member->mailbox.count == member->mailbox.lanes[LANE_PARKED].count;
    return member->phase == PHASE_ORCHESTRATOR || member->phase == PHASE_ENDED ||
           (!member_is_driven(member) && member->completion.is_final);
}

bool team_is_idle(const struct session *session, const struct member *observer)
{
    bool has_idler = false;
    TABLE_EACH (struct member, member, &session->members) {
        if (member == observer || is_finished(member))
            continue;
        if (!is_idle(session, member))
            return false;
        has_idler = true;
    }
    return has_idler && !session->closed_ms;
}

static size_t count_unfinished_tasks(const struct session *session)
{
    size_t count = 0;
    TABLE_EACH (struct queue, queue, &session->queues)
        count += queue_unfinished(queue);
    return count;
}

/* As for a command that exits with 0, running out of work is a success, unless some was left undone. */
static void dismiss(struct session *session, struct member *member, size_t task_count)
{
    BUFFER_AUTO struct buffer undone = { 0 };
    size_t parked_count = member->mailbox.lanes[LANE_PARKED].count;
    if (parked_count || task_count)
        buffer_format(&undone, "everyone was idle, with %zu of its messages parked and %zu tasks unfinished",
                      parked_count, task_count);
    if (undone.size)
        member_ask_stop(session, member, SLICE("cancelled"));
    member_conclude(session, member, undone.size ? SLICE("failure") : SLICE("success"), SLICE("idle"),
                    undone.size ? buffer_slice(&undone) : member->turns.last_words);
}

void team_notice_idleness(struct session *session)
{
    struct tally all = session->orchestrator->turns.tally;
    if ((all.flags & (TURN_IDLE_REPORTED | TURN_ENDS_WHEN_IDLE)) == TURN_IDLE_REPORTED || !team_is_idle(session, NULL))
        return;
    size_t task_count = count_unfinished_tasks(session);
    BUFFER_AUTO struct buffer data = { 0 };
    emit_open(&data, NULL, '{');
    emit_number(&data, "unfinishedTasks", task_count);
    emit_close(&data, '}');
    all.flags |= TURN_IDLE_REPORTED;
    turn_store(session, session->orchestrator, (struct turn_state){ all });
    event_note(session, SLICE("team.idle"), NO_SLICE, buffer_slice(&data));
    TABLE_EACH (struct member, member, &session->members)
        if (all.flags & TURN_ENDS_WHEN_IDLE && !is_finished(member))
            dismiss(session, member, task_count);
}
