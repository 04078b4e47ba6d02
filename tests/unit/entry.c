#include "tests/unit/description.h"
#include "tests/unit/fixture.h"
#include "tests/unit/simulation_journal.h"

static struct simulated_journal stored;
static struct replay outcome;

/* The fixture's own records become the first entry. */
static void set_up(void)
{
    fixture_init();
    simulated_attach(&stored, live);
    buffer_append(&stored.records, buffer_slice(&journaled));
    simulated_round(&stored, live);
}

static void tear_down(void)
{
    simulated_fini(&stored);
    fixture_fini();
}

TestSuite(entry, .init = set_up, .fini = tear_down);

static void store_message(const char *to, size_t size)
{
    struct letter letter = letter_of("ann", to);
    letter.payload = filler(size);
    mail_send(live, &letter, &refusal);
    simulated_round(&stored, live);
}

static void store_messages(size_t count)
{
    while (count--)
        store_message("bob", 10);
}

/* Leaves the first of three chunks written. */
static void begin_long_snapshot(void)
{
    for (int count = 0; count < 3; count++)
        store_message("bob", 300000);
    stored.wants_snapshot = true;
    simulated_round(&stored, live);
    cr_assert_not_null(stored.snapshot);
}

static bool recover(void)
{
    simulated_crash(&stored);
    session_free(live);
    live = session_new(&limits);
    live->now_ms = START_MS;
    bool recovered = simulated_replay(&stored, live, &outcome, &refusal);
    simulated_attach(&stored, live);
    return recovered;
}

static void assert_recovers_whole(void)
{
    BUFFER_AUTO struct buffer expected = { 0 };
    describe_session(live, &expected);
    cr_assert(recover(), "%s", refusal.text);
    const char *difference = description_compare(buffer_slice(&expected), live, &test_arena);
    cr_assert_null(difference, "%s", difference);
    cr_assert(!outcome.found_gap && outcome.last_seq == stored.last.seq);
}

Test(entry, batches_replay_across_epochs)
{
    store_messages(3);
    assert_recovers_whole();
    store_messages(3);
    assert_recovers_whole();
}

Test(entry, a_whole_snapshot_stands_in_for_what_was_trimmed)
{
    store_messages(5);
    stored.wants_snapshot = true;
    store_messages(2);
    cr_assert_eq(simulated_count(&stored), 2);
    assert_recovers_whole();
}

Test(entry, batches_between_chunks_apply_after_the_whole_snapshot)
{
    begin_long_snapshot();
    acknowledge("bob", 3);
    store_messages(3);
    cr_assert_null(stored.snapshot);
    assert_recovers_whole();
}

Test(entry, a_snapshot_that_was_cut_short_is_ignored)
{
    begin_long_snapshot();
    store_messages(1);
    assert_recovers_whole();
    store_messages(1);
    assert_recovers_whole();
}

Test(entry, a_snapshot_with_a_chunk_missing_gives_way_to_the_batches)
{
    begin_long_snapshot();
    while (stored.snapshot)
        simulated_round(&stored, live);
    simulated_lose(&stored, simulated_count(&stored) - 2);
    cr_assert(recover());
    cr_assert_eq(agent("bob")->mailbox.count, 3);
}

Test(entry, a_reader_is_told_of_a_missing_message_in_its_place)
{
    store_messages(3);
    simulated_lose(&stored, 2);
    cr_assert(recover() && outcome.found_gap);
    cr_assert_eq(take("bob", NULL)->id, 1);
    const struct message *notice = take("bob", NULL)->message;
    ASSERT_TEXT(notice->type, "shoal.gap");
    ASSERT_TEXT(notice->payload, "{\"firstMissingId\":2,\"lastMissingId\":2}");
    cr_assert_eq(take("bob", NULL)->id, 3);
    cr_assert_eq(mail_receipt(live, 2), RECEIPT_DROPPED);
    ASSERT_HOLDS(events_after(0), "session.damaged");
}

Test(entry, mail_for_an_agent_whose_registration_is_missing_does_not_pass_for_done)
{
    enrol("cy");
    simulated_round(&stored, live);
    store_message("cy", 10);
    simulated_lose(&stored, 1);
    cr_assert(recover());
    cr_assert_eq(mail_receipt(live, 1), RECEIPT_DROPPED);
}

Test(entry, nothing_that_a_missing_tail_numbered_is_numbered_again)
{
    uint64_t serial = enrol("cy")->serial;
    store_messages(1);
    uint64_t last_seq = live->events.last_seq;
    simulated_lose(&stored, 1);
    cr_assert(recover() && outcome.found_gap);
    ASSERT_TEXT(take("bob", NULL)->message->type, "shoal.gap");
    cr_assert_gt(live->events.last_seq, last_seq);
    cr_assert_gt(post("ann", "bob", 0), 1);
    cr_assert_gt(enrol("cy")->serial, serial, "the lost agent's token would work for the new one");
}

Test(entry, a_journal_without_its_start_is_refused)
{
    store_messages(1);
    simulated_lose(&stored, 0);
    ASSERT_REFUSED(recover(), STATUS_FAILED);
}

Test(entry, an_unreadable_record_is_refused)
{
    buffer_append_byte(&stored.records, RECORD_TYPE_END);
    simulated_round(&stored, live);
    ASSERT_REFUSED(recover(), STATUS_FAILED);
}

Test(entry, a_later_format_is_told_apart_from_damage)
{
    struct entry entry = { 0 };
    cr_assert(entry_decode(SLICE("\1\2\5\6\7\1rest"), &entry, &refusal));
    cr_assert(entry.kind == ENTRY_SNAPSHOT && entry.last_message_id == 5 && entry.last_event_seq == 6 &&
              entry.chunk_index == 7 && entry.is_last_chunk && slice_is(entry.records, "rest"));
    ASSERT_REFUSED(entry_decode(SLICE("\2\2\5\6\7\1"), &entry, &refusal), STATUS_UNSUPPORTED);
    ASSERT_REFUSED(entry_decode(SLICE("\1\3\5\6\7\1"), &entry, &refusal), STATUS_FAILED);
    ASSERT_REFUSED(entry_decode(SLICE("\1\2\5"), &entry, &refusal), STATUS_FAILED);
    ASSERT_REFUSED(entry_decode(NO_SLICE, &entry, &refusal), STATUS_FAILED);
}
