#include "tests/unit/fixture.h"

#include "session/event.h"
#include "session/snapshot.h"
#include "tests/unit/description.h"

struct session *live;
struct session_limits limits;
struct buffer journaled;
struct error refusal;
struct arena test_arena;

static void keep_record(void *observer, const struct record *record)
{
    record_encode(record, &journaled);
}

void fixture_init(void)
{
    limits = session_default_limits;
    live = session_new(&limits);
    live->now_ms = START_MS;
    live->observe = keep_record;
    session_create(live, SLICE("the-nonce"), SLICE("the-digest"));
    enrol("ann");
    enrol("bob");
}

void fixture_fini(void)
{
    session_free(live);
    buffer_fini(&journaled);
    arena_fini(&test_arena);
}

void pass_time(uint64_t duration_ms)
{
    live->now_ms += duration_ms;
    if (live->wake_ms <= live->now_ms)
        session_tick(live);
}

static struct session *rebuild(struct slice records)
{
    struct session *copy = session_new(&limits);
    copy->now_ms = live->now_ms;
    cr_assert(session_replay(copy, records));
    session_resume(copy);
    BUFFER_AUTO struct buffer expected = { 0 };
    describe_session(live, &expected);
    const char *difference = description_compare(buffer_slice(&expected), copy, &test_arena);
    cr_assert_null(difference, "%s", difference);
    return copy;
}

void restart(void)
{
    session_free(rebuild(buffer_slice(&journaled)));
    BUFFER_AUTO struct buffer records = { 0 };
    struct snapshot *snapshot = snapshot_take(live);
    while (snapshot_next_chunk(snapshot, &records))
        continue;
    snapshot_free(snapshot);
    struct session *copy = rebuild(buffer_slice(&records));
    session_free(live);
    live = copy;
    live->observe = keep_record;
}

struct member *agent(const char *name)
{
    return member_find(live, slice_of(name));
}

struct member *enrol(const char *name)
{
    return member_register(live, slice_of(name), SLICE("elsewhere"), &refusal);
}

struct member *launch(const char *name, uint64_t attempts_max)
{
    if (!member_check_joinable(live, slice_of(name), 0, &refusal))
        return NULL;
    return member_spawn(live, &(struct spawn){ .name = slice_of(name),
                                               .sandbox_id = SLICE("box"),
                                               .provider = SLICE("local"),
                                               .plan = SLICE("the-plan"),
                                               .attempts_max = attempts_max });
}

void exit_with(const char *name, uint64_t exit_code)
{
    struct ending ending = { .reason = SLICE("exited"), .has_exit_code = true, .exit_code = exit_code };
    member_ended(live, agent(name), agent(name)->attempt, ending, SLICE("last words"));
}

struct letter letter_of(const char *from, const char *to)
{
    return (
        struct letter){ .from = slice_of(from), .to = slice_of(to), .type = SLICE("note"), .payload = SLICE("[1]") };
}

uint64_t post(const char *from, const char *to, uint64_t flags)
{
    struct letter letter = letter_of(from, to);
    letter.flags = flags;
    return mail_send(live, &letter, &refusal);
}

struct slot *take(const char *name, struct reader *reader)
{
    struct slot *slot = mail_next(agent(name), NULL);
    if (slot)
        mail_hand_over(live, agent(name), slot, reader);
    return slot;
}

struct slice id_list(uint64_t id)
{
    BUFFER_AUTO struct buffer ids = { 0 };
    varint_append(&ids, id);
    return (struct slice){ arena_text(&test_arena, buffer_slice(&ids)), ids.size };
}

void acknowledge(const char *name, uint64_t id)
{
    mail_acknowledge(live, agent(name), id_list(id));
}

const char *events_after(uint64_t after)
{
    BUFFER_AUTO struct buffer json = { 0 };
    struct history_reader reader = history_read(&live->events, after);
    for (struct record event; history_next(&reader, &event);)
        event_emit(&event, &json);
    return arena_text(&test_arena, buffer_slice(&json));
}

struct slice filler(size_t size)
{
    char *text = memset(arena_zeroed(&test_arena, size + 1), 'x', size);
    text[0] = text[size - 1] = '"';
    return (struct slice){ text, size };
}
