#include "session/question.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(question);

static uint64_t ask(const char *to, const char *key)
{
    struct letter letter = letter_of("ann", to);
    letter.key = slice_of(key);
    return question_ask(live, &letter, &refusal);
}

static bool answer(uint64_t id, const char *answerer, const char *json)
{
    return question_answer(live, id, slice_of(answerer), slice_of(json), &refusal);
}

Test(question, only_the_first_answer_of_the_one_asked_counts)
{
    uint64_t id = ask("bob", NULL);
    cr_assert(take("bob", NULL)->message->flags & FLAG_EXPECTS_REPLY);
    ASSERT_REFUSED(answer(id, "ann", "1"), STATUS_FORBIDDEN);
    ASSERT_REFUSED(answer(id + 1, "bob", "1"), STATUS_NOT_FOUND);
    cr_assert(answer(id, "bob", "2"));
    restart();
    cr_assert(answer(id, "bob", "2"));
    ASSERT_REFUSED(answer(id, "bob", "3"), STATUS_ALREADY_ANSWERED);
    cr_assert_eq(mail_receipt(live, id), RECEIPT_DONE);
}

Test(question, one_for_the_person_waits_in_no_mailbox)
{
    uint64_t id = ask(HUMAN, "key");
    restart();
    cr_assert_eq(ask(HUMAN, "key"), id);
    cr_assert_eq(live->mail_count, 0);
    cr_assert(answer(id, ORCHESTRATOR, "true"));
}

Test(question, nobody_waits_for_an_ended_agent_or_a_closed_session)
{
    launch("cy", 1);
    uint64_t for_agent = ask("cy", NULL), for_person = ask(HUMAN, NULL);
    exit_with("cy", 0);
    ASSERT_TEXT(question_find(live, for_agent)->failure, "'cy' has ended");
    cr_assert(question_is_open(question_find(live, for_person)));
    session_close(live, "closed");
    ASSERT_TEXT(question_find(live, for_person)->failure, "the session was closed");
}

Test(question, parking_its_message_ends_it)
{
    limits.delivery_tries = 1;
    uint64_t id = ask("bob", NULL);
    take("bob", NULL);
    pass_time(limits.ack_timeout_ms);
    cr_assert_not(question_is_open(question_find(live, id)));
}

Test(question, its_key_is_apart_from_those_of_messages)
{
    struct letter letter = letter_of("ann", "bob");
    letter.key = SLICE("key");
    mail_send(live, &letter, &refusal);
    cr_assert_not_null(question_find(live, ask("bob", "key")));
    restart();
    cr_assert_eq(ask("bob", "key"), 2);
    cr_assert_eq(mail_send(live, &letter, &refusal), 1);
}

Test(question, only_open_ones_count_against_the_limit)
{
    limits.data_items = 1;
    uint64_t id = ask("bob", NULL);
    ASSERT_REFUSED(ask("bob", NULL), STATUS_LIMIT_REACHED);
    answer(id, "bob", "1");
    cr_assert(ask("bob", NULL));
}

Test(question, old_answers_give_way_before_they_fill_the_session)
{
    limits.data_bytes = 1000;
    for (int round = 0; round < 30; round++)
        cr_assert(answer(ask("bob", NULL), "bob", filler(100).data), "%s", refusal.text);
    restart();
    cr_assert(question_find(live, 30) && !question_find(live, 1));
}
