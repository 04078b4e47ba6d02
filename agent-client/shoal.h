/*
 * libshoal: an agent's connection to a Shoal broker. It needs only libc.
 *
 * Calls block. A lost connection is made again by itself, with backoff, and what was in flight is sent again under the
 * same idempotency key, so it is stored once. The library never exits, raises no signal, starts no thread and prints
 * nothing. Use a client from one thread at a time.
 */
#ifndef SHOAL_H
#define SHOAL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHOAL_API __attribute__((visibility("default")))

struct shoal;

enum shoal_result {
    SHOAL_OK = 0,
    SHOAL_TIMEOUT = 1,     /* Nothing came in the time given. */
    SHOAL_REFUSED = 2,     /* The broker said no; shoal_error_reason says why. */
    SHOAL_UNREACHABLE = 3, /* The broker, or its store, stayed away. A write may or may not have been stored. */
    SHOAL_INVALID = 4,     /* A bad argument or setting. */
    SHOAL_NO_MEMORY = 5
};

enum shoal_send_flag {
    SHOAL_STEER = 1, /* Goes ahead of ordinary messages. */
    SHOAL_TEXT = 2   /* The payload is plain UTF-8 text, to be sent as a JSON string. */
};

/* A NULL field is read from the variable named beside it, or else from its SANDBANK_* twin. */
struct shoal_options {
    const char *url;     /* SHOAL_URL: http://HOST:PORT, ws://HOST:PORT or unix://PATH; or a list, with commas */
    const char *session; /* SHOAL_SESSION */
    const char *agent;   /* SHOAL_AGENT; with none, the client is the orchestrator. */
    const char *token;   /* SHOAL_TOKEN */
    /* How long a call keeps trying while the broker is away. 0 gives 10 minutes in a sandbox and 30 s elsewhere. */
    int patience_ms;
};

/* Valid until the next shoal_receive or shoal_close. Later releases may add fields at the end. */
struct shoal_message {
    uint64_t id;
    const char *from, *to; /* `to` is NULL in a broadcast. */
    const char *type;
    const char *payload; /* JSON, byte for byte as it was sent. */
    const char *text;    /* The payload decoded, if it is a string; otherwise NULL. */
    const char *timestamp;
    unsigned deliveries; /* More than 1 marks a repeat. */
    int is_steer, expects_reply;
};

/* `options` may be NULL. Even on failure `*client` holds the error, unless it is NULL, and must be closed. */
SHOAL_API enum shoal_result shoal_open(struct shoal **client, const struct shoal_options *options);
/* Accepts NULL. Messages that were not acknowledged are offered again. */
SHOAL_API void shoal_close(struct shoal *client);

/* Of the last failure: a sentence, and a stable word such as "unknown_recipient". */
SHOAL_API const char *shoal_error(const struct shoal *client);
SHOAL_API const char *shoal_error_reason(const struct shoal *client);

/* SHOAL_OK means stored. `payload` is JSON, or NULL for null; `id` may be NULL. */
SHOAL_API enum shoal_result shoal_send(struct shoal *client, const char *to, const char *type, const char *payload,
                                       unsigned flags, uint64_t *id);
SHOAL_API enum shoal_result shoal_broadcast(struct shoal *client, const char *type, const char *payload, unsigned flags,
                                            uint64_t *id);

/* Waits up to `timeout_ms`: -1 for ever, and 0 never blocks. The message stays stored until shoal_ack. */
SHOAL_API enum shoal_result shoal_receive(struct shoal *client, int timeout_ms, const struct shoal_message **message);
SHOAL_API enum shoal_result shoal_ack(struct shoal *client, uint64_t id);
/*
 * A descriptor for the caller's own poll loop; the same one across reconnections, or -1 on failure. Whenever it is
 * readable, call shoal_receive with a timeout of 0. Do not read or close it.
 */
SHOAL_API int shoal_fd(struct shoal *client);

/* Results are JSON, valid until the next call on the client. An absent key gives "null". */
SHOAL_API enum shoal_result shoal_context_get(struct shoal *client, const char *key, const char **value);
SHOAL_API enum shoal_result shoal_context_set(struct shoal *client, const char *key, const char *value);
SHOAL_API enum shoal_result shoal_context_delete(struct shoal *client, const char *key);

/* Asks an agent, or "human", and waits for the answer. Answering a message that expects one also acknowledges it. */
SHOAL_API enum shoal_result shoal_ask(struct shoal *client, const char *to, const char *payload, unsigned flags,
                                      int timeout_ms, const char **answer);
SHOAL_API enum shoal_result shoal_reply(struct shoal *client, uint64_t id, const char *payload, unsigned flags);

/* `status` is "success" (or NULL), "failure" or "cancelled". */
SHOAL_API enum shoal_result shoal_complete(struct shoal *client, const char *status, const char *summary);

/* Any method; `params` is a JSON object or NULL. It is sent once, since the library cannot know if twice is safe. */
SHOAL_API enum shoal_result shoal_call(struct shoal *client, const char *method, const char *params,
                                       const char **result);

#ifdef __cplusplus
}
#endif

#endif
