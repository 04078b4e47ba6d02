/* What starts a turn, and what ends one. */
#include "session/turn.h"

#include "common/clock.h"
#include "common/emit.h"
#include "session/internal.h"

enum {
    /* A turn waits until no message has come for the first time, but no longer than the second. */
    GATHER_QUIET_MS = 150,
    GATHER_MAX_MS = 600,
    OFFERED_MESSAGES_MAX = 100,
    OFFERED_BYTES_MAX = 256 * 1024,
    LAST_WORDS_MAX = 4000,
};

/* The messages that one offer would hold. */
struct bundle {
    struct buffer *ids;
    size_t bytes;
    uint64_t oldest_ms, newest_ms, depth;
    bool is_urgent;
};

void turn_enlist(struct session *session, struct member *member, const struct spawn *spawn)
{
    turn_store(session, member, (struct turn_state){ spawn->tally });
    if (spawn->prompt.size)
        session_commit(session, &(struct record){ .type = RECORD_MESSAGE,
                                                  .id = session->last_message_id + 1,
                                                  .name = spawn->parent.size ? spawn->parent : SLICE(ORCHESTRATOR),
                                                  .target = member->name,
                                                  .label = SLICE(PROMPT_TYPE),
                                                  .value = spawn->prompt });
}

static bool is_notice(const struct slot *slot)
{
    return slot->message->flags & FLAG_SYSTEM;
}

bool turn_is_due(const struct member *member)
{
    for (int kind = 0; kind < LANE_PARKED; kind++) {
        const struct lane *lane = &member->mailbox.lanes[kind];
        for (struct slot *slot = lane_from(lane, 0); slot; slot = lane_next(lane, slot))
            if (!is_notice(slot))
                return true;
    }
    return false;
}

/* A lost connection frees what it held, though the program still has it. */
static void hold_again(struct session *session, struct member *member, const struct turn_request *request)
{
    struct slice held = request->held;
    struct lane *lane;
    for (uint64_t id; varint_take(&held, &id);) {
        struct slot *slot = mailbox_find(member, id, &lane);
        if (slot && !slot->holder && !slot->due_ms && lane != &member->mailbox.lanes[LANE_PARKED])
            mail_hand_over(session, member, slot, request->reader);
    }
}

/* Only a model can be caught in a loop. What was handed over before has been let through, or requeued by someone. */
static uint64_t depth_of(const struct session *session, const struct slot *slot)
{
    const struct member *sender = member_find(session, slot->message->from);
    return sender && member_is_driven(sender) && !slot->deliveries ? sender->turns.tally.depth + 1 : 0;
}

static void gather(const struct session *session, struct lane *lane, bool wants_notices, struct bundle *bundle)
{
    for (struct slot *slot = lane_first_free(lane, 0); slot; slot = lane_first_free(lane, slot->id + 1)) {
        const struct message *message = slot->message;
        size_t count = BUFFER_COUNT(bundle->ids, uint64_t);
        if (is_notice(slot) != wants_notices)
            continue;
        if (count == OFFERED_MESSAGES_MAX || (count && bundle->bytes + message->payload.size > OFFERED_BYTES_MAX))
            return;
        BUFFER_PUSH(bundle->ids, slot->id);
        bundle->bytes += message->payload.size;
        if (wants_notices)
            continue;
        bundle->oldest_ms = lesser(bundle->oldest_ms, message->time_ms);
        bundle->newest_ms = greater(bundle->newest_ms, message->time_ms);
        bundle->depth = lesser(bundle->depth, depth_of(session, slot));
        bundle->is_urgent |= message->flags & FLAG_STEER;
    }
}

static struct bundle gather_waking(const struct session *session, struct member *member, bool is_working,
                                   struct buffer *ids)
{
    struct bundle bundle = { ids, .oldest_ms = CLOCK_NEVER, .depth = UINT64_MAX };
    if (!is_working || member->turns.tally.flags & TURN_STEERS)
        gather(session, &member->mailbox.lanes[LANE_STEER], false, &bundle);
    if (!is_working)
        gather(session, &member->mailbox.lanes[LANE_NORMAL], false, &bundle);
    return bundle;
}

static uint64_t pause_for(const struct session *session, const struct bundle *bundle)
{
    uint64_t due_ms = lesser(bundle->newest_ms + GATHER_QUIET_MS, bundle->oldest_ms + GATHER_MAX_MS);
    /* A wall clock that was set back must not hold mail up. */
    bool is_waiting = !bundle->is_urgent && bundle->newest_ms <= session->now_ms && session->now_ms < due_ms;
    return is_waiting ? due_ms - session->now_ms : 0;
}

static void store_state(struct session *session, const struct member *member, enum turn_flag flag,
                        struct turn_state state)
{
    state.tally.flags = (state.tally.flags & ~(uint64_t)(TURN_IDLE | TURN_WORKING)) | flag;
    turn_store(session, member, state);
}

/* A turn that a crash or a lost reply cut short goes on, and is not counted again. */
static bool begin(struct session *session, struct member *member, uint64_t depth, struct turn_offer *offer)
{
    struct tally own = member->turns.tally, all = session->orchestrator->turns.tally;
    offer->has_started = !member_is_in_turn(member) && turn_admit(session, member);
    if (offer->has_started) {
        own.turns++;
        all.turns++;
        all.flags &= ~(uint64_t)TURN_IDLE_REPORTED;
        turn_store(session, session->orchestrator, (struct turn_state){ all });
    } else if (!member_is_in_turn(member)) {
        return false;
    }
    if (offer->has_started || own.depth != depth) {
        own.depth = depth;
        store_state(session, member, TURN_WORKING, (struct turn_state){ own });
    }
    return true;
}

static void hand_over(struct session *session, struct member *member, struct reader *reader, struct turn_offer *offer)
{
    for (size_t index = 0; index < BUFFER_COUNT(&offer->ids, uint64_t); index++) {
        struct lane *lane;
        struct slot *slot = mailbox_find(member, BUFFER_ITEMS(&offer->ids, uint64_t)[index], &lane);
        mail_hand_over(session, member, slot, reader);
        turn_quote(slot, &offer->text);
    }
}

static void rest(struct session *session, struct member *member)
{
    if (!(member->turns.tally.flags & TURN_IDLE))
        store_state(session, member, TURN_IDLE, (struct turn_state){ member->turns.tally });
    team_notice_idleness(session);
}

void turn_next(struct session *session, struct member *member, const struct turn_request *request,
               struct turn_offer *offer)
{
    bool is_working = request->is_working;
    hold_again(session, member, request);
    /* A program may start a turn of its own, as when a command that it left running has ended. */
    if ((is_working && !begin(session, member, member->turns.tally.depth, offer)) || member->stop_reason.size ||
        (!is_working && member->completion.time_ms))
        return;
    struct bundle bundle = gather_waking(session, member, is_working, &offer->ids);
    while (offer->ids.size && bundle.depth > turn_replies_max(session)) {
        turn_break_loop(session, member, &offer->ids);
        offer->ids.size = 0;
        bundle = gather_waking(session, member, is_working, &offer->ids);
    }
    if (!offer->ids.size) {
        if (!is_working)
            rest(session, member);
        return;
    }
    bool has_started = offer->has_started;
    offer->pause_ms = pause_for(session, &bundle);
    if (offer->pause_ms || !begin(session, member, bundle.depth, offer))
        offer->ids.size = 0;
    else if (!is_working)
        gather(session, &member->mailbox.lanes[LANE_NORMAL], true, &bundle);
    offer->has_started |= has_started;
    hand_over(session, member, request->reader, offer);
}

/* Otherwise the asker would wait for ever on a model that believes it has answered. */
static void answer_questions(struct session *session, const struct member *member, struct slice ids, struct slice text)
{
    BUFFER_AUTO struct buffer answer = { 0 };
    emit_quoted(&answer, text);
    for (uint64_t id; varint_take(&ids, &id);) {
        const struct question *question = question_find(session, id);
        struct error error;
        if (question && question_is_open(question) && slice_equals(question->to, member->name) &&
            (!text.size || !question_answer(session, id, member->name, buffer_slice(&answer), &error)))
            question_abandon(session, id, member->name, "ended its turn without an answer");
    }
}

static struct slice whole_characters(struct slice text, size_t size_max)
{
    struct slice head = slice_head(text, size_max);
    while (head.size && head.size < text.size && (text.data[head.size] & 0xc0) == 0x80)
        head.size--;
    return head;
}

bool turn_end(struct session *session, struct member *member, struct slice ids, struct slice text)
{
    answer_questions(session, member, ids, text);
    mail_acknowledge(session, member, ids);
    if (!member_is_in_turn(member))
        return false;
    /* Not idle yet: the driver's next request shows whether the program has gone on by itself. */
    store_state(session, member, 0, (struct turn_state){ member->turns.tally, whole_characters(text, LAST_WORDS_MAX) });
    return true;
}
