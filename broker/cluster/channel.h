/*
 * A connection between two brokers: TLS 1.3 under a key that both derive from the master key and the tenure of the one
 * that listens. So each knows that the other is of this cluster, and the caller that it has reached the right one.
 */
#pragma once

#include <openssl/ssl.h>

#include "broker/handle.h"
#include "broker/keyring.h"

struct channel {
    /* Takes what it can use off the front of `input`. It must not close the channel, but may fail it. */
    void (*on_input)(struct channel *channel);
    struct buffer input, output;
    uint64_t heard_ms;
    bool is_ready;
    char failure[128]; /* Once it is not empty, nothing more happens, and the owner should close the channel. */

    int socket, watched_events;
    uv_poll_t *watcher;
    SSL *tls;
    struct token key;
    size_t output_sent;
    bool wants_room;
};

SSL_CTX *channel_context_new(void);
/* Takes the socket, which may still be connecting. `key` and `on_input` must be set. Output may be queued at once. */
void channel_open(struct channel *channel, uv_loop_t *loop, SSL_CTX *context, int socket, bool is_caller);
void channel_close(struct channel *channel);
/* The first cause stays. */
void channel_fail(struct channel *channel, const char *cause);
/* Writes what is queued, as far as the socket takes it. */
void channel_flush(struct channel *channel);
