#include "session/event.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(event);

static struct record first_after(uint64_t after)
{
    struct record event;
    struct history_reader reader = history_read(&live->events, after);
    cr_assert(history_next(&reader, &event));
    return event;
}

static void post_sized(size_t size)
{
    struct letter letter = letter_of("ann", "bob");
    letter.payload = filler(size);
    mail_send(live, &letter, &refusal);
}

Test(event, a_cursor_gives_exactly_what_came_after_it)
{
    post("ann", "bob", 0);
    uint64_t cursor = live->events.last_seq;
    post("bob", "ann", FLAG_STEER);
    restart();
    cr_assert_str_eq(
        events_after(cursor),
        "{\"seq\":5,\"type\":\"message.sent\",\"timestamp\":\"1970-01-01T00:16:40.000Z\",\"id\":2,"
        "\"from\":\"bob\",\"to\":\"ann\",\"messageType\":\"note\",\"priority\":\"steer\",\"payload\":[1]}");
}

Test(event, no_secret_is_kept)
{
    launch("cy", 1);
    struct record created = first_after(0), spawned = first_after(live->events.last_seq - 1);
    cr_assert(created.type == RECORD_CREATED && !created.key.size && !created.value.size);
    cr_assert(spawned.type == RECORD_SPAWNED && !spawned.value.size);
}

Test(event, a_large_payload_is_replaced_by_its_size)
{
    post_sized(5000);
    ASSERT_HOLDS(events_after(0), "\"priority\":\"normal\",\"omittedBytes\":5000}");
}

Test(event, an_agent_sees_broadcasts_but_no_mail_between_others)
{
    uint64_t cursor = live->events.last_seq;
    cr_assert(post("ann", "bob", 0) && post("ann", NULL, 0));
    struct record direct = first_after(cursor), broadcast = first_after(cursor + 1);
    cr_assert(event_is_visible(&direct, SLICE("ann")) && event_is_visible(&direct, SLICE("bob")));
    cr_assert(event_is_visible(&direct, NO_SLICE) && event_is_visible(&broadcast, SLICE("cy")));
    cr_assert_not(event_is_visible(&direct, SLICE("cy")));
}

Test(event, an_expired_cursor_shows_as_a_jump_to_the_oldest_kept)
{
    limits.history_items = 10;
    for (int count = 0; count < 100; count++)
        post_sized(2000);
    restart();
    cr_assert_eq(first_after(0).seq, live->events.last_seq - 9);
    cr_assert_lt(live->events.bytes, 100 * 2000 / 2);
}

Test(event, the_byte_limit_expires_old_events_but_never_the_newest)
{
    limits.history_bytes = 1;
    for (int count = 0; count < 100; count++)
        post_sized(2000);
    cr_assert_gt(first_after(0).seq, 80);
    cr_assert_eq(first_after(live->events.last_seq - 1).id, 100);
}
