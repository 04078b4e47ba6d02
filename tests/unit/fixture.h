/* One session on a made-up clock, with its journal in memory. Criterion gives each test a process of its own. */
#pragma once

#include <criterion/criterion.h>

#include "common/memory.h"
#include "session/mail.h"

enum {
    START_MS = 1000000,
};

extern struct session *live;
extern struct session_limits limits;
extern struct buffer journaled; /* Every record so far. */
extern struct error refusal;
extern struct arena test_arena;

/* The session starts with the registered agents ann and bob. */
void fixture_init(void);
void fixture_fini(void);
#define SESSION_SUITE(name) TestSuite(name, .init = fixture_init, .fini = fixture_fini)

#define ASSERT_TEXT(slice, expected) cr_assert_str_eq(arena_text(&test_arena, slice), expected)
#define ASSERT_HOLDS(text, part) cr_assert_not_null(strstr(text, part), "'%s' lacks '%s'", text, part)
#define ASSERT_REFUSED(call, expected)                                                                                 \
    do {                                                                                                               \
        refusal.status = STATUS_OK;                                                                                    \
        cr_assert_not(call);                                                                                           \
        cr_assert_eq(refusal.status, expected, "refused with: %s", refusal.text);                                      \
    } while (0)

/* Ticks only if the session asked to be woken, as its host does. */
void pass_time(uint64_t duration_ms);
/* Asserts that the journal and a snapshot each rebuild the session, and goes on with the one from the snapshot. */
void restart(void);

struct member *agent(const char *name);
struct member *enrol(const char *name);
struct member *launch(const char *name, uint64_t attempts_max);
void exit_with(const char *name, uint64_t exit_code);

struct letter letter_of(const char *from, const char *to);
/* A NULL `to` is a broadcast. */
uint64_t post(const char *from, const char *to, uint64_t flags);
/* Hands the next message over and returns its slot; NULL if there is none. */
struct slot *take(const char *name, struct reader *reader);
void acknowledge(const char *name, uint64_t id);
struct slice id_list(uint64_t id);

/* The events after a cursor, as JSON elements. */
const char *events_after(uint64_t after);
/* A JSON string of this many bytes. */
struct slice filler(size_t size);
