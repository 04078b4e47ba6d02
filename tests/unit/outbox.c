#include "broker/outbox.h"

#include "tests/unit/fixture.h"

static struct outbox outbox;

static void tear_down(void)
{
    outbox_fini(&outbox);
    fixture_fini();
}

TestSuite(outbox, .fini = tear_down);

static void add(uint64_t ticket, const char *text)
{
    buffer_append_text(outbox_extend(&outbox, ticket, strlen(text)), text);
}

static const char *released_by(uint64_t ticket)
{
    outbox_release(&outbox, ticket);
    return arena_text(&test_arena, outbox_released(&outbox));
}

Test(outbox, nothing_passes_bytes_that_wait_for_the_store)
{
    add(0, "a");
    add(1, "b");
    add(0, "c");
    add(2, "d");
    add(1, "e");
    cr_assert_str_eq(released_by(0), "a");
    cr_assert_str_eq(released_by(1), "abc");
    cr_assert_str_eq(released_by(2), "abcde");
}

Test(outbox, a_third_ticket_holds_more_rather_than_less)
{
    add(1, "a");
    add(2, "b");
    add(3, "c");
    cr_assert_str_eq(released_by(2), "a");
    cr_assert_str_eq(released_by(3), "abc");
}

Test(outbox, holds_and_positions_survive_taking_from_the_front)
{
    add(0, "first");
    add(1, "b");
    add(2, "c");
    outbox_take(&outbox, 4);
    cr_assert(outbox_start(&outbox) == 4 && outbox_end(&outbox) == 7);
    cr_assert_str_eq(released_by(0), "t");
    cr_assert_str_eq(released_by(1), "tb");
    cr_assert_str_eq(released_by(2), "tbc");
    outbox_take(&outbox, 3);
    cr_assert_eq(outbox.bytes.capacity, 0, "an idle connection keeps no buffer");
}

Test(outbox, withdrawing_takes_back_only_what_is_held)
{
    add(0, "a");
    add(1, "b");
    add(2, "c");
    BUFFER_AUTO struct buffer held = { 0 };
    outbox_withdraw(&outbox, &held);
    add(0, "d");
    cr_assert_str_eq(buffer_text(&held), "bc");
    cr_assert_str_eq(released_by(0), "ad");
}
