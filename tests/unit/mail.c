#include "tests/unit/fixture.h"

SESSION_SUITE(mail);

static void die_reading(const char *name, size_t count)
{
    struct reader reader = { .member = agent(name), .acknowledges = true };
    while (count--)
        cr_assert_not_null(take(name, &reader));
    mail_release(live, &reader, true);
}

static uint64_t post_with_key(const char *from, const char *key)
{
    struct letter letter = letter_of(from, "bob");
    letter.key = slice_of(key);
    return mail_send(live, &letter, &refusal);
}

static const char *next_as_json(const char *name, uint64_t deliveries)
{
    BUFFER_AUTO struct buffer json = { 0 };
    message_emit(mail_next(agent(name), NULL)->message, deliveries, &json);
    return arena_text(&test_arena, buffer_slice(&json));
}

Test(mail, messages_come_in_order_around_acknowledged_ones)
{
    for (uint64_t id = 1; id <= 600; id++) {
        cr_assert_eq(post("ann", "bob", 0), id);
        if (id % 3 == 0)
            acknowledge("bob", id - 1);
    }
    for (uint64_t id = 1; id <= 600; id += id % 3 == 1 ? 2 : 1)
        cr_assert_eq(take("bob", NULL)->id, id);
    cr_assert_null(take("bob", NULL));
}

Test(mail, a_steer_goes_ahead_of_the_backlog)
{
    uint64_t backlog = post("ann", "bob", 0), steer = post("ann", "bob", FLAG_STEER);
    restart();
    cr_assert_eq(take("bob", NULL)->id, steer);
    cr_assert_eq(take("bob", NULL)->id, backlog);
}

Test(mail, protocol_2_adds_an_id_and_a_count_to_the_same_object)
{
    post("ann", NULL, 0);
#define SHARED                                                                                                         \
    "{\"from\":\"ann\",\"to\":null,\"type\":\"note\",\"payload\":[1],\"priority\":\"normal\","                         \
    "\"timestamp\":\"1970-01-01T00:16:40.000Z\""
    cr_assert_str_eq(next_as_json("bob", 0), SHARED "}");
    cr_assert_str_eq(next_as_json("bob", 2), SHARED ",\"id\":1,\"deliveries\":2}");
}

Test(mail, an_empty_type_is_still_a_string_after_a_restart)
{
    struct letter letter = letter_of("ann", "bob");
    letter.type = SLICE("");
    mail_send(live, &letter, &refusal);
    restart();
    ASSERT_HOLDS(next_as_json("bob", 0), "\"type\":\"\"");
}

Test(mail, a_misspelt_recipient_is_refused_with_the_valid_names)
{
    ASSERT_REFUSED(post("ann", "bbo", 0), STATUS_UNKNOWN_RECIPIENT);
    ASSERT_HOLDS(refusal.text, "orchestrator, ann, bob");
    cr_assert_eq(live->last_message_id, 0);
}

Test(mail, an_ended_agent_is_refused_by_name_and_skipped_by_a_broadcast)
{
    launch("cy", 1);
    exit_with("cy", 3);
    ASSERT_REFUSED(post("ann", "cy", 0), STATUS_RECIPIENT_ENDED);
    ASSERT_HOLDS(refusal.text, "failure (exited)");
    cr_assert(post("ann", NULL, 0));
    cr_assert(take("bob", NULL) && take(ORCHESTRATOR, NULL) && !take("ann", NULL) && !take("cy", NULL));
}

Test(mail, a_full_mailbox_refuses_until_something_is_acknowledged)
{
    limits.mailbox_messages = 2;
    cr_assert(post("ann", "bob", 0) && post("ann", "bob", 0));
    ASSERT_REFUSED(post("ann", "bob", FLAG_STEER), STATUS_MAILBOX_FULL);
    acknowledge("bob", 1);
    cr_assert_eq(post("ann", "bob", 0), 3);
}

Test(mail, the_byte_limit_counts_payloads)
{
    limits.mailbox_bytes = 2 * strlen("[1]");
    cr_assert(post("ann", "bob", 0) && post("ann", "bob", 0));
    ASSERT_REFUSED(post("ann", "bob", 0), STATUS_MAILBOX_FULL);
}

Test(mail, a_broadcast_is_refused_whole_if_one_mailbox_is_full)
{
    limits.mailbox_messages = 1;
    post("ann", "bob", 0);
    ASSERT_REFUSED(post("ann", NULL, 0), STATUS_MAILBOX_FULL);
    cr_assert_null(take(ORCHESTRATOR, NULL));
}

Test(mail, a_key_stores_one_message_for_each_sender_even_across_a_restart)
{
    uint64_t first = post_with_key("ann", "k1");
    acknowledge("bob", first);
    restart();
    cr_assert_eq(post_with_key("ann", "k1"), first);
    cr_assert_null(take("bob", NULL));
    cr_assert_eq(post_with_key(ORCHESTRATOR, "k1"), first + 1);
}

Test(mail, only_the_newest_keys_are_remembered)
{
    limits.idempotency_keys = 2;
    cr_assert(post_with_key("ann", "a") && post_with_key("ann", "b") && post_with_key("ann", "c"));
    cr_assert_eq(post_with_key("ann", "b"), 2);
    cr_assert_eq(post_with_key("ann", "a"), 4);
}

Test(mail, each_redelivery_is_counted_whether_the_reader_or_the_broker_died)
{
    post("ann", "bob", 0);
    die_reading("bob", 1);
    cr_assert_eq(take("bob", NULL)->deliveries, 2);
    restart();
    cr_assert_eq(take("bob", NULL)->deliveries, 3);
}

Test(mail, a_fetched_message_comes_back_at_its_deadline)
{
    post("ann", "bob", 0);
    take("bob", NULL);
    pass_time(limits.ack_timeout_ms - 1);
    cr_assert_null(take("bob", NULL));
    pass_time(1);
    cr_assert_not_null(take("bob", NULL));
}

Test(mail, a_message_that_kills_its_reader_is_parked_alone_and_can_be_requeued)
{
    limits.delivery_tries = 3;
    uint64_t poison = post("ann", "bob", 0), innocent = post("ann", "bob", 0);
    for (int tries = 0; tries < 3; tries++)
        die_reading("bob", 2);
    restart();
    cr_assert_eq(mail_receipt(live, poison), RECEIPT_PARKED);
    cr_assert_eq(take("bob", NULL)->id, innocent);
    ASSERT_HOLDS(next_as_json("ann", 0),
                 "\"shoal.dead_letter\",\"payload\":{\"id\":1,\"to\":\"bob\",\"type\":\"note\",\"deliveries\":3}");
    cr_assert_eq(mail_requeue(live, agent("bob"), innocent), 0);
    cr_assert_eq(mail_requeue(live, agent("bob"), poison), 1);
    die_reading("bob", 1);
    cr_assert_eq(take("bob", NULL)->deliveries, 5);
}

Test(mail, a_release_without_blame_parks_nothing)
{
    limits.delivery_tries = 1;
    post("ann", "bob", 0);
    struct reader reader = { .member = agent("bob"), .acknowledges = true };
    take("bob", &reader);
    mail_release(live, &reader, false);
    cr_assert_not_null(take("bob", NULL));
}

Test(mail, the_receipt_of_a_broadcast_follows_its_slowest_reader)
{
    uint64_t id = post("ann", NULL, 0);
    acknowledge(ORCHESTRATOR, id);
    cr_assert_eq(mail_receipt(live, id), RECEIPT_STORED);
    cr_assert_eq(mail_oldest_unseen_ms(agent("bob")), START_MS);
    mail_mark_seen(live, agent("bob"), id_list(id));
    restart();
    cr_assert_eq(mail_receipt(live, id), RECEIPT_SEEN);
    cr_assert_eq(mail_oldest_unseen_ms(agent("bob")), 0);
    acknowledge("bob", id);
    cr_assert_eq(mail_receipt(live, id), RECEIPT_DONE);
}

Test(mail, a_sender_hears_of_mail_that_an_ended_agent_never_saw)
{
    launch("cy", 1);
    mail_mark_seen(live, agent("cy"), id_list(post("ann", "cy", FLAG_WANTS_NOTICE)));
    uint64_t unseen = post("ann", "cy", FLAG_WANTS_NOTICE);
    post("bob", "cy", 0);
    exit_with("cy", 0);
    cr_assert_eq(mail_receipt(live, unseen), RECEIPT_UNREAD);
    ASSERT_HOLDS(next_as_json("ann", 0), "{\"ids\":[2],\"count\":1,\"to\":\"cy\",\"reason\":\"ended\"}");
    cr_assert_null(take("bob", NULL), "protocol 1 senders get no notices");
}

Test(mail, unregistering_drops_mail_openly)
{
    uint64_t id = post("ann", "bob", FLAG_WANTS_NOTICE);
    member_unregister(live, agent("bob"));
    restart();
    cr_assert_eq(mail_receipt(live, id), RECEIPT_DROPPED);
    ASSERT_HOLDS(next_as_json("ann", 0), "\"reason\":\"unregistered\"");
}
