/* How the jobs that are at one conversation meet: one of them may be its run, and the others steer or stop that. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/error.h"
#include "common/table.h"
#include "common/tenant.h"

struct live {
    struct table_entry entry;
    size_t user_count;
    pthread_mutex_t lock;
    pthread_cond_t run_ended;
    bool is_running;
    bool is_closing; /* The run takes no more input. */
    uint64_t run_count;
    atomic_bool has_input;
    int interrupted; /* While it runs: readable once it should stop. */
};

/* Returns it locked, and with no run that is closing. */
struct live *live_enter(const struct tenant *tenant, const char *conversation_id);
void live_leave(struct live **place);
#define LIVE_AUTO __attribute__((cleanup(live_leave)))

/* Makes the calling job the run, unless `runs_max` are under way. */
bool live_claim(struct live *live, size_t runs_max, struct error *error);
/* Gives the lock up for the length of the run. */
void live_begin_run(struct live *live);
/* For the run. Unless `is_final`, it fails if there is input that the run has not taken. */
bool live_close(struct live *live, bool is_final);
/* Takes the lock again. */
void live_end_run(struct live *live);
/* Returns once the run, if there is one, has ended. */
void live_interrupt(struct live *live);
