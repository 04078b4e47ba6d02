/* Random clients drive one session, and a model of what they were told says what the session must hold. */
#pragma once

#include <criterion/criterion.h>
#include <inttypes.h>

#include "session/mail.h"
#include "session/queue.h"
#include "tests/unit/simulation_journal.h"

enum {
    ACTOR_COUNT = 5, /* The first is the orchestrator. */
    MAILBOX_MAX = 24,
    CLAIM_COUNT = 3,
    TASKS_MAX = 512,
    PAYLOAD_SIZE_MAX = 100 * 1024,
};

struct owed_message {
    uint64_t id, stamp;
    size_t sender, size;
    bool is_steer;
    uint32_t deliveries;
};

/* Plain data, so that a copy can take it back to the last confirmed round. */
struct model {
    struct actor_model {
        struct owed_message owed[MAILBOX_MAX];
        size_t owed_count;
        struct lease lease;
        bool holds[CLAIM_COUNT];
        uint64_t keyed_stamp, keyed_id; /* Its latest send with a key. */
    } actors[ACTOR_COUNT];
    struct task_model {
        uint64_t after, latest_attempt, counted_attempt;
    } tasks[TASKS_MAX + 1];
};

struct simulation {
    uint64_t seed, random_state, step, last_stamp;
    struct session_limits limits;
    struct session *session;
    struct simulated_journal journal;
    struct reader readers[ACTOR_COUNT];
    struct model model;
    char payload[PAYLOAD_SIZE_MAX + 32];
    struct error error;
    /* A run that never met these has shown little. */
    size_t cut_snapshots, lost_batches, redeliveries, lost_claims, lost_leases;
};

/* Criterion reports every assertion to its runner, which is too slow for those that pass here. */
#define CHECK(simulation, condition, claim)                                                                            \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            cr_assert_fail("SHOAL_SEED=%" PRIu64 ", step %" PRIu64 ": %s", (simulation)->seed, (simulation)->step,     \
                           claim);                                                                                     \
    } while (0)

/* SplitMix64. */
static inline uint64_t random_below(struct simulation *simulation, uint64_t bound)
{
    uint64_t mixed = simulation->random_state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % bound;
}

static inline bool one_in(struct simulation *simulation, uint64_t count)
{
    return random_below(simulation, count) == 0;
}

/* One random operation by one random client. */
void simulation_act(struct simulation *simulation);
/* Fails the test unless the session holds exactly the mail, and the results, that the model does. */
void simulation_check(struct simulation *simulation);
