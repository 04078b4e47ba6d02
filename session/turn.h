/* The turns of driven agents: what starts one, what the model reads in it, and the limits on them. */
#pragma once

#include "session/question.h"

/* From the orchestrator, a message of this type is the user's own words, and reaches the model as it is. */
#define PROMPT_TYPE "prompt"

enum {
    REPLIES_DEFAULT = 50,
    MICROS = 1000000,
};

/* A driver's view of its program. */
struct turn_request {
    struct reader *reader;
    bool is_working;
    struct slice held; /* Varints: the ids that it has given its program already. */
};

struct turn_offer {
    struct buffer ids; /* Of uint64_t. */
    struct buffer text;
    uint64_t pause_ms; /* If set, more mail may be about to come: ask again after this long. */
    bool has_started;  /* A turn was counted. */
};

static inline bool member_is_driven(const struct member *member)
{
    return member->turns.tally.flags & TURN_DRIVEN;
}

static inline bool member_is_in_turn(const struct member *member)
{
    return member->turns.tally.flags & TURN_WORKING;
}

/* turn.c. The prompt is mail, so that it has a receipt, and comes again if its turn is cut short. */
void turn_enlist(struct session *session, struct member *member, const struct spawn *spawn);
/* Between turns it offers all mail, and during one only steers. */
void turn_next(struct session *session, struct member *member, const struct turn_request *request,
               struct turn_offer *offer);
/* Acknowledges `ids`, and answers the open questions among them with `text`. False if no turn was under way. */
bool turn_end(struct session *session, struct member *member, struct slice ids, struct slice text);
/* Whether any of its mail would start a turn. */
bool turn_is_due(const struct member *member);

/* turn_mail.c. A model may stop waiting for an answer and end its turn, so the answer is also mailed to it. */
void turn_mail_answer(struct session *session, const struct question *question);
/* Takes that message back, once the asker has fetched the answer itself. */
void turn_withdraw_answer(struct session *session, struct member *asker, const struct question *question);
/* After a steer: adds a sentence if a recipient is in a turn that the steer cannot reach. */
void turn_warn_of_steer(struct session *session, const struct letter *letter, struct buffer *warning);

/* turn_limits.c. Ends the agent if it may not have another turn. */
bool turn_admit(struct session *session, struct member *member);
/* What the tokens of `usage` cost at the prices of the other tally. */
uint64_t turn_price(const struct tally *prices, const struct tally *usage);
/* Adds the tokens and cost, notes the serial, and stops whoever is past a limit. */
void turn_spend(struct session *session, struct member *member, const struct tally *usage);
/* What it may still spend; UINT64_MAX without a limit. */
uint64_t turn_budget(const struct session *session, const struct member *member);
/* Parks the messages, which are uint64_t ids, and tells the operator. */
void turn_break_loop(struct session *session, struct member *member, const struct buffer *ids);
uint64_t turn_replies_max(const struct session *session);

/* turn_idle.c. Whether some agent has no result yet, and only the operator, or `observer` if set, could wake any. */
bool team_is_idle(const struct session *session, const struct member *observer);
/* Says so once, and ends the idle agents if the session is set to. */
void team_notice_idleness(struct session *session);
bool member_awaits_person(const struct session *session, const struct member *member);

/* turn_text.c. Adds a message in the form that a model reads. */
void turn_quote(const struct slot *slot, struct buffer *out);

/* turn_state.c. A slice that is absent keeps its value. */
void turn_store(struct session *session, const struct member *member, struct turn_state state);
/* Adds turns, tokens, cost and the limits that are set to an open object. */
void turns_emit(const struct tally *tally, struct buffer *out);
void emit_dollars(struct buffer *out, const char *key, uint64_t micros);
