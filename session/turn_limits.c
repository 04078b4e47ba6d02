/* The limits on turns, on cost, and on agents that answer each other for ever. */
#include <inttypes.h>

#include "common/clock.h"
#include "common/emit.h"
#include "session/event.h"
#include "session/internal.h"
#include "session/turn.h"

/* The stop comes first, so that the failure is final whatever the restart policy. */
static void stop(struct session *session, struct member *member, const char *reason, struct buffer *summary)
{
    member_ask_stop(session, member, SLICE("cancelled"));
    member_conclude(session, member, SLICE("failure"), slice_of(reason), buffer_slice(summary));
}

static const char *whose(const struct session *session, const struct member *holder)
{
    return holder == session->orchestrator ? "the session" : "the agent";
}

/* `holder` is the agent or the orchestrator: whose tally is looked at. */
static bool check_cost(struct session *session, struct member *member, const struct member *holder)
{
    const struct tally *tally = &holder->turns.tally;
    if (!tally->cost_max || tally->cost < tally->cost_max)
        return true;
    BUFFER_AUTO struct buffer summary = { 0 };
    buffer_format(&summary, "%s has spent $%g, and its limit is $%g", whose(session, holder),
                  (double)tally->cost / MICROS, (double)tally->cost_max / MICROS);
    stop(session, member, "max_cost", &summary);
    return false;
}

static bool check_turns(struct session *session, struct member *member, const struct member *holder)
{
    const struct tally *tally = &holder->turns.tally;
    if (!tally->turns_max || tally->turns < tally->turns_max)
        return true;
    BUFFER_AUTO struct buffer summary = { 0 };
    buffer_format(&summary, "%s has had its limit of %" PRIu64 " turns, and there was more to do",
                  whose(session, holder), tally->turns_max);
    stop(session, member, "max_turns", &summary);
    return false;
}

bool turn_admit(struct session *session, struct member *member)
{
    return check_turns(session, member, member) && check_turns(session, member, session->orchestrator) &&
           check_cost(session, member, member) && check_cost(session, member, session->orchestrator);
}

/* The figures come from a sandbox, and a sum that wrapped would be under every limit. */
static void add(uint64_t *sum, uint64_t amount)
{
    *sum += lesser(amount, INT64_MAX - *sum);
}

static void add_usage(struct session *session, const struct member *holder, const struct tally *usage, uint64_t serial)
{
    struct tally tally = holder->turns.tally;
    add(&tally.input_tokens, usage->input_tokens);
    add(&tally.cached_tokens, usage->cached_tokens);
    add(&tally.output_tokens, usage->output_tokens);
    add(&tally.cost, usage->cost);
    tally.report_serial = serial;
    turn_store(session, holder, (struct turn_state){ tally });
}

uint64_t turn_price(const struct tally *prices, const struct tally *usage)
{
    uint64_t cached = lesser(usage->cached_tokens, usage->input_tokens);
    double micros =
        ((double)(usage->input_tokens - cached) * (double)prices->input_price +
         (double)cached * (double)prices->cached_price + (double)usage->output_tokens * (double)prices->output_price) /
        MICROS;
    return micros < (double)UINT32_MAX * MICROS ? (uint64_t)micros : (uint64_t)UINT32_MAX * MICROS;
}

void turn_spend(struct session *session, struct member *member, const struct tally *usage)
{
    add_usage(session, member, usage, usage->report_serial);
    add_usage(session, session->orchestrator, usage, 0);
    check_cost(session, member, member);
    TABLE_EACH (struct member, other, &session->members)
        if (member_is_driven(other) && member_has_sandbox(other))
            check_cost(session, other, session->orchestrator);
}

static uint64_t left_of(const struct tally *tally)
{
    return tally->cost_max ? tally->cost_max - lesser(tally->cost, tally->cost_max) : UINT64_MAX;
}

uint64_t turn_budget(const struct session *session, const struct member *member)
{
    return lesser(left_of(&member->turns.tally), left_of(&session->orchestrator->turns.tally));
}

uint64_t turn_replies_max(const struct session *session)
{
    return session->orchestrator->turns.tally.replies_max ?: REPLIES_DEFAULT;
}

void turn_break_loop(struct session *session, struct member *member, const struct buffer *ids)
{
    BUFFER_AUTO struct buffer data = { 0 };
    struct lane *lane;
    emit_open(&data, NULL, '{');
    emit_string(&data, "from", mailbox_find(member, BUFFER_ITEMS(ids, uint64_t)[0], &lane)->message->from);
    emit_string(&data, "to", member->name);
    emit_number(&data, "maxReplies", turn_replies_max(session));
    emit_open(&data, "parked", '[');
    for (size_t index = 0; index < BUFFER_COUNT(ids, uint64_t); index++) {
        uint64_t id = BUFFER_ITEMS(ids, uint64_t)[index];
        emit_number(&data, NULL, id);
        /* Counted as a delivery, which is what lets it through once it is requeued. */
        session_commit(session, &(struct record){ .type = RECORD_HANDED, .name = member->name, .id = id });
        session_commit(session, &(struct record){ .type = RECORD_PARKED, .name = member->name, .id = id, .count = 1 });
        question_abandon(session, id, member->name, "was not woken, because the agents are in a loop of replies");
    }
    buffer_append_text(&data, "]}");
    event_note(session, SLICE("team.reply_loop"), NO_SLICE, buffer_slice(&data));
    mail_notify(session, SLICE(ORCHESTRATOR), "shoal.reply_loop", &data);
}
