/*
 * A damaged journal. Each entry is a byte that moves its id on, a byte of size, and its content. Whatever replays must
 * be safe to read, to tick, to close and to save again.
 */
#include "broker/store/entry.h"
#include "session/event.h"
#include "session/snapshot.h"
#include "tests/fuzz/fuzz.h"

static struct session *empty_session(void)
{
    struct session *session = session_new(&session_default_limits);
    session->now_ms = 1000;
    return session;
}

static void read_entries(struct slice input, struct buffer *entries)
{
    struct entry entry = { 0 };
    while (input.size) {
        unsigned step = take_byte(&input);
        entry.id.seq += step % 4;
        entry.id.epoch += step / 128;
        size_t size = take_byte(&input);
        if (entry_decode(take_piece(&input, size), &entry, &(struct error){ 0 }))
            BUFFER_PUSH(entries, entry);
    }
}

static void read_events(const struct session *session)
{
    BUFFER_AUTO struct buffer json = { 0 };
    struct history_reader reader = history_read(&session->events, 0);
    for (struct record event; history_next(&reader, &event);)
        event_emit(&event, &json);
}

static void check_snapshot(const struct session *session)
{
    BUFFER_AUTO struct buffer records = { 0 };
    struct snapshot *snapshot = snapshot_take(session);
    while (snapshot_next_chunk(snapshot, &records))
        continue;
    snapshot_free(snapshot);
    struct session *copy = empty_session();
    bool replayed = session_replay(copy, buffer_slice(&records));
    assert(replayed && copy->members.count == session->members.count && copy->tasks.count == session->tasks.count &&
           copy->data_bytes == session->data_bytes);
    session_free(copy);
}

static void use(struct session *session)
{
    read_events(session);
    check_snapshot(session);
    session_tick(session);
    session_close(session, "closed");
}

static void replay_as_entries(struct slice input)
{
    BUFFER_AUTO struct buffer entries = { 0 };
    read_entries(input, &entries);
    struct session *session = empty_session();
    if (entries.size && entries_replay(BUFFER_ITEMS(&entries, struct entry), BUFFER_COUNT(&entries, struct entry),
                                       session, &(struct replay){ 0 }, &(struct error){ 0 }))
        use(session);
    session_free(session);
}

/* With no headers to get right, the fuzzer reaches the appliers far sooner. */
static void replay_as_records(struct slice input)
{
    struct session *session = empty_session();
    session_replay(session, input);
    use(session);
    session_free(session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    replay_as_entries(input_of(data, size));
    replay_as_records(input_of(data, size));
    return 0;
}
