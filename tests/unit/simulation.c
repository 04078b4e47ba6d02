/* The rounds, snapshots and crashes of a simulated run. SHOAL_SEED=N runs that seed in place of the fixed ones. */
#include "tests/unit/simulation.h"

#include <stdio.h>

#include "common/options.h"
#include "tests/unit/description.h"

enum {
    STEP_COUNT = 4000,
    SEED_COUNT = 4,
};

static void start_session(struct simulation *simulation, uint64_t now_ms)
{
    simulation->session = session_new(&simulation->limits);
    simulation->session->now_ms = now_ms;
    memset(simulation->readers, 0, sizeof simulation->readers);
}

static void recover(struct simulation *simulation, struct slice expected)
{
    uint64_t now_ms = simulation->session->now_ms + random_below(simulation, 500);
    simulated_crash(&simulation->journal);
    session_free(simulation->session);
    start_session(simulation, now_ms);
    struct replay replay;
    CHECK(simulation, simulated_replay(&simulation->journal, simulation->session, &replay, &simulation->error),
          simulation->error.text);
    CHECK(simulation, !replay.found_gap, "a whole journal seemed to have a gap");
    ARENA_AUTO struct arena arena = { 0 };
    const char *difference = description_compare(expected, simulation->session, &arena);
    CHECK(simulation, !difference, difference);
    simulated_attach(&simulation->journal, simulation->session);
}

/* Replies wait for their round, so no client has heard of what happened after the last one. */
static void crash(struct simulation *simulation, uint64_t unconfirmed_operations)
{
    simulated_round(&simulation->journal, simulation->session);
    BUFFER_AUTO struct buffer expected = { 0 };
    describe_session(simulation->session, &expected);
    struct model confirmed = simulation->model;
    while (unconfirmed_operations--)
        simulation_act(simulation);
    simulation->lost_batches += simulation->journal.records.size > 0;
    simulation->cut_snapshots += simulation->journal.snapshot != NULL;
    simulation->model = confirmed;
    recover(simulation, buffer_slice(&expected));
}

static void take_step(struct simulation *simulation)
{
    simulation_act(simulation);
    simulation->journal.wants_snapshot |= one_in(simulation, 60);
    if (one_in(simulation, 100))
        crash(simulation, random_below(simulation, 8));
    else if (one_in(simulation, 4))
        simulated_round(&simulation->journal, simulation->session);
    simulation_check(simulation);
}

static void run(struct simulation *simulation, uint64_t seed)
{
    /* Before the run, because a sanitizer's report does not name it. */
    fprintf(stderr, "simulation: SHOAL_SEED=%" PRIu64 "\n", seed);
    *simulation = (struct simulation){ .seed = seed, .random_state = seed, .limits = session_default_limits };
    simulation->limits.mailbox_messages = MAILBOX_MAX;
    simulation->limits.data_items = 60;
    simulation->limits.history_items = 300;
    simulation->limits.history_bytes = 200 * 1024;
    simulation->limits.delivery_tries = 2;
    simulation->limits.ack_timeout_ms = 700;
    start_session(simulation, 1000000);
    simulated_attach(&simulation->journal, simulation->session);
    session_create(simulation->session, SLICE("nonce"), NO_SLICE);
    for (; simulation->step < STEP_COUNT; simulation->step++)
        take_step(simulation);
    session_close(simulation->session, "the run is over");
    crash(simulation, 0);
    simulated_fini(&simulation->journal);
    session_free(simulation->session);
}

Test(simulation, nothing_confirmed_is_lost_through_dropped_connections_and_crashes)
{
    static struct simulation simulation;
    const char *chosen = variable("SHOAL_SEED");
    if (chosen) {
        run(&simulation, strtoull(chosen, NULL, 10));
        return;
    }
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        run(&simulation, seed);
        CHECK(&simulation,
              simulation.cut_snapshots && simulation.lost_batches && simulation.redeliveries &&
                  simulation.lost_claims && simulation.lost_leases,
              "the run missed a kind of fault that it is meant to meet");
    }
}
