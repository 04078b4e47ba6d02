#include "session/snapshot.h"
#include "tests/unit/description.h"
#include "tests/unit/fixture.h"

SESSION_SUITE(snapshot);

static void broadcast_sized(size_t size)
{
    struct letter letter = letter_of("ann", NULL);
    letter.payload = filler(size);
    mail_send(live, &letter, &refusal);
}

Test(snapshot, it_shows_its_own_instant_whatever_happens_between_chunks)
{
    for (int count = 0; count < 6; count++)
        broadcast_sized(200000);
    BUFFER_AUTO struct buffer expected = { 0 }, records = { 0 };
    describe_session(live, &expected);
    struct snapshot *snapshot = snapshot_take(live);
    cr_assert(snapshot_next_chunk(snapshot, &records));
    session_free(live);
    while (snapshot_next_chunk(snapshot, &records))
        continue;
    snapshot_free(snapshot);
    live = session_new(&limits);
    cr_assert(session_replay(live, buffer_slice(&records)));
    cr_assert_null(description_compare(buffer_slice(&expected), live, &test_arena));
}

Test(snapshot, a_broadcast_is_written_once_and_shared_again)
{
    broadcast_sized(100000);
    BUFFER_AUTO struct buffer records = { 0 };
    struct snapshot *snapshot = snapshot_take(live);
    cr_assert_not(snapshot_next_chunk(snapshot, &records));
    snapshot_free(snapshot);
    cr_assert_lt(records.size, 110000);
    restart();
    cr_assert_eq(take("bob", NULL)->message, take(ORCHESTRATOR, NULL)->message);
}
