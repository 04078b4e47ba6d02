/* What `shoal serve` can be told, by flag, environment or configuration file, in that order of precedence. */
#pragma once

#include "broker/adapters.h"
#include "common/options.h"
#include "session/session.h"

enum durability {
    DURABILITY_ALWAYS,
    DURABILITY_EVERYSEC,
    DURABILITY_OFF,
};

struct settings {
    const char *config, *listen, *data_dir, *redis, *nng, *durability_name, *log_format, *public_url, *actors;
    const char *tls_cert, *tls_key;
    bool open_sessions, event_stream, until_idle, no_busy_poll;
    struct number request_bytes, depth, sessions, agents, mailbox_messages, mailbox_bytes, data_items, data_bytes;
    struct number history_items, history_bytes, idempotency_keys, delivery_tries, log_bytes, snapshot_bytes;
    struct number ack_timeout, auth_timeout, store_timeout, keep_alive, session_idle, retention, sweep_interval;
    const char *link, *advertise, *content_dir;
    struct number lease, wait_replicas, capacity, node_timeout, login_failures;

    /* Filled in by settings_resolve. */
    enum durability durability;
    struct session_limits limits;
    struct adapters adapters; /* Those of the configuration file. */
    struct slice harness;     /* JSON, for the harness actor's jobs. */
};

extern const struct option_row settings_rows[];

/* `settings` holds what `flags` gave. Fills in the rest from the other sources and the defaults, and checks it all. */
bool settings_resolve(struct settings *settings, struct words flags, struct arena *arena, struct error *error);
bool settings_run_actor(const struct settings *settings, const char *kind);
