/* Mail that exists only because a model reads between turns, and not whenever it likes. */
#include <inttypes.h>

#include "common/emit.h"
#include "common/memory.h"
#include "session/internal.h"
#include "session/turn.h"

static struct slice answer_type(const struct question *question, struct arena *arena)
{
    return slice_of(arena_format(arena, "answer to question %" PRIu64, question->id));
}

void turn_mail_answer(struct session *session, const struct question *question)
{
    ARENA_AUTO struct arena arena = { 0 };
    const struct member *asker = member_find(session, question->from);
    struct letter letter = { question->answerer, question->from, answer_type(question, &arena), question->answer };
    struct error ignored;
    /* If its mailbox is full, the answer is still kept with the question. */
    if (asker && member_is_driven(asker))
        mail_send(session, &letter, &ignored);
}

void turn_withdraw_answer(struct session *session, struct member *asker, const struct question *question)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer ids = { 0 };
    struct slice type = answer_type(question, &arena);
    const struct lane *lane = &asker->mailbox.lanes[LANE_NORMAL];
    for (struct slot *slot = lane_from(lane, question->id); slot; slot = lane_next(lane, slot))
        if (slice_equals(slot->message->type, type) && slice_equals(slot->message->from, question->answerer))
            varint_append(&ids, slot->id);
    mail_acknowledge(session, asker, buffer_slice(&ids));
}

static const struct member *find_unsteerable(const struct session *session, const struct letter *letter)
{
    TABLE_EACH (struct member, member, &session->members) {
        bool is_recipient =
            letter->to.data ? slice_equals(member->name, letter->to) : !slice_equals(member->name, letter->from);
        if ((member->turns.tally.flags & (TURN_WORKING | TURN_STEERS)) == TURN_WORKING && is_recipient &&
            member_has_sandbox(member))
            return member;
    }
    return NULL;
}

void turn_warn_of_steer(struct session *session, const struct letter *letter, struct buffer *warning)
{
    const struct member *recipient =
        session->orchestrator->turns.tally.turns ? find_unsteerable(session, letter) : NULL;
    if (!recipient)
        return;
    buffer_format(warning,
                  "the adapter of '%s' cannot steer a turn that is under way; this comes first in its next one",
                  recipient->name.data);
    BUFFER_AUTO struct buffer payload = { 0 };
    emit_quoted(&payload, buffer_slice(warning));
    if (member_is_driven(member_find(session, letter->from)))
        mail_notify(session, letter->from, "shoal.not_steered", &payload);
}
