/* The broker: one libuv loop that never blocks. Everything reachable from here belongs to that loop's thread. */
#pragma once

#include "broker/busy_poll.h"
#include "broker/keyring.h"
#include "broker/metrics.h"
#include "broker/settings.h"
#include "broker/store/store.h"

struct broker {
    uv_loop_t loop;
    struct arena arena; /* Lasts as long as the broker. */
    struct settings settings;
    struct keyring keyring;
    struct store store;
    struct cluster *cluster; /* NULL with a private Redis. */
    struct accounts *accounts;
    struct offender *offenders; /* NULL until a login has failed. */
    struct nodes *nodes;
    struct listeners *listeners;
    struct nng_door *nng;
    struct actor_threads *actor_threads;
    const char *url;

    struct table rooms, actors, jobs, named_jobs;
    uint64_t last_job_id, sweep_job_id, swept_ms;
    bool lacks_watchers; /* Some live sandboxes may have no job that watches them. */
    uintptr_t last_reader;
    size_t connection_count;

    /* Work to do before the loop next sleeps. */
    struct link ready_calls, touched_seats, touched_rooms, flushing_peers;
    /* Peers whose output waits for Redis, whose input waits for it, and that have a deadline. */
    struct link holding_peers, throttled_peers, timed_peers;
    struct link swept_rooms; /* Every room, the one longest unvisited first. */

    struct buffer result, scratch;
    uint64_t wall_ms, wall_read_at_ms, started_ms, worked_ms;
    bool is_serving, is_stopping, had_client;
    struct counters counters;
    struct error failure;
    void (*on_ready)(const struct broker *broker);
    uv_prepare_t turn;
    uv_timer_t sweep;
    struct busy_poll busy_poll;
    uv_signal_t signals[2];
};

/* Serves until SIGINT or SIGTERM. `on_ready` is called once requests are accepted. */
bool broker_run(const struct settings *settings, void (*on_ready)(const struct broker *broker), struct error *error);

/* The wall clock, read at most once a millisecond. */
uint64_t broker_now_ms(struct broker *broker);
/* Resumes the calls and makes the deliveries that the last change allows. Never from inside a handler. */
void broker_settle(struct broker *broker);

/* Call before taking a socket's input. In a long turn, keeps Redis and the clients busy while the broker reads on. */
void broker_catch_up(struct broker *broker, const void *reader);

/* News from the store and the actors. */
void broker_store_up(struct broker *broker);
void broker_store_down(struct broker *broker);
void broker_abort(struct broker *broker, const struct error *error);
