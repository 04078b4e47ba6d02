/* A protocol 2 connection that makes itself again. libshoal's interface and both command lines are built on it. */
#pragma once

#include "agent-client/lib/wire.h"
#include "common/rpc.h"

struct client_options {
    const char *url, *session, *agent, *token; /* The middle two may be NULL. The first may be a list. */
    uint64_t patience_ms;                      /* How long a call keeps trying while the broker is away. */
    uint64_t waiting_patience_ms;              /* The same for a call that waits anyway, if that is longer. */
    bool waits_for_first;                      /* Otherwise a broker that was never reached is an error at once. */
    bool waits_for_store; /* Otherwise store_unavailable is passed on, unless the call waits anyway. */
};

struct client {
    struct client_options options;
    struct arena arena;
    struct endpoint endpoint; /* Of the URL that was tried last. */
    struct slice untried;     /* The rest of the list. */
    struct wire wire;
    enum {
        CLIENT_DOWN,
        CLIENT_CONNECTING,
        CLIENT_READY
    } state;
    uint64_t connection_count; /* That have been ready. */
    /* When to connect; or on a connection, when to doubt it: 0 unless there is another broker to turn to. */
    uint64_t retry_ms, backoff_ms;
    uint64_t last_id, awaited_id, request_bytes_max;
    int interrupt; /* If not -1, a descriptor that ends any wait by becoming readable. */
    bool wants_pushes, is_refused, has_choice, is_doubted;
    struct buffer reply;
    struct buffer inbox; /* Pushed messages, each as JSON and a NUL. */
    size_t inbox_taken;
    struct error error; /* Of the last failure. */
};

struct request {
    const char *method; /* NULL if `params` is a whole batch, whose result is then the array of replies. */
    struct slice params;
    bool is_repeatable; /* Safe to send again when its reply was lost. */
    /*
     * For a method that waits: the parameter that says how long, and the steady time to wait until. One call waits
     * some seconds at most, so the caller repeats it until it has what it wants or that time has come.
     */
    const char *wait_key;
    uint64_t until_ms;
};

/* Fills in what is NULL from the environment of an agent. */
bool client_options_complete(struct client_options *options, struct arena *arena, struct error *error);
/* Copies the options, and does not connect yet. Call client_fini even if it fails. */
bool client_init(struct client *client, const struct client_options *options);
void client_fini(struct client *client);
bool client_connect(struct client *client);

/* The result is valid until the next call. On failure, see `error`, and `reply` for the broker's own words. */
bool client_call(struct client *client, const struct request *request, struct json *result);
/* Sends a notification if connected, without waiting. */
void client_notify(struct client *client, const char *method, struct slice params);
/* Waits once, until there is input or the time has come, and deals with it. False if refused or interrupted. */
bool client_step(struct client *client, uint64_t until_ms);
/* Opens an object with an idempotency key that no other call has; a caller's own `key` is used if it is not NULL. */
void client_open_keyed(struct client *client, const char *key, struct buffer *params);
