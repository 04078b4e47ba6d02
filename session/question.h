/*
 * Request and reply. The answer is kept with the question rather than mailed back, so no other reader of the asker's
 * mailbox can take it, and it can be fetched again after a lost connection.
 */
#pragma once

#include "session/mail.h"

/* The person. Questions to this name wait in the inbox, unless an agent has registered under it. */
#define HUMAN "human"

struct question {
    struct table_entry entry;
    struct link closed; /* Listed once it is answered or abandoned. */
    uint64_t id, asked_ms;
    struct slice from, to, type, payload;
    struct slice answerer, answer;
    struct slice failure; /* Why there will be no answer. */
};

struct question *question_find(const struct session *session, uint64_t id);
/* Returns the question's id, which is also that of the message that carries it; 0 on failure. */
uint64_t question_ask(struct session *session, const struct letter *letter, struct error *error);
/* Only the one who was asked may answer, or the orchestrator. Repeating the answer that counted succeeds. */
bool question_answer(struct session *session, uint64_t id, struct slice answerer, struct slice answer,
                     struct error *error);
/* Does nothing to one that is over. */
void question_withdraw(struct session *session, const struct question *question);

static inline bool question_is_open(const struct question *question)
{
    return !link_is_listed(&question->closed);
}
