#include "broker/cluster/channel.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/file.h"

enum {
    RECORD_SIZE_MAX = 16 * 1024, /* With room for a whole one, OpenSSL keeps back nothing that the loop cannot see. */
    READ_AT_ONCE = 256 * 1024,
    OUTPUT_KEPT = 1 << 20,
};

static unsigned give_key(SSL *tls, const char *identity, unsigned char *key, unsigned size_max)
{
    const struct channel *channel = SSL_get_app_data(tls);
    size_t size = lesser(strlen(channel->key.text), size_max);
    memcpy(key, channel->key.text, size);
    return (unsigned)size;
}

static unsigned offer_key(SSL *tls, const char *hint, char *identity, unsigned identity_size_max, unsigned char *key,
                          unsigned size_max)
{
    snprintf(identity, identity_size_max, "shoal link 1");
    return give_key(tls, identity, key, size_max);
}

SSL_CTX *channel_context_new(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"))
        abort();
    SSL_CTX_set_psk_client_callback(context, offer_key);
    SSL_CTX_set_psk_server_callback(context, give_key);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return context;
}

void channel_fail(struct channel *channel, const char *cause)
{
    if (*channel->failure)
        return;
    snprintf(channel->failure, sizeof channel->failure, "%s", cause);
    if (channel->watcher)
        uv_poll_stop(channel->watcher);
}

/* Whether a call of OpenSSL's got on. If not, the channel has to wait, or has failed. */
static bool check(struct channel *channel, int result)
{
    int number = errno, kind = SSL_get_error(channel->tls, result);
    channel->wants_room |= kind == SSL_ERROR_WANT_WRITE;
    if (kind == SSL_ERROR_SSL)
        channel_fail(channel, ERR_reason_error_string(ERR_peek_error()) ?: "TLS has failed");
    else if (kind == SSL_ERROR_SYSCALL || kind == SSL_ERROR_ZERO_RETURN)
        channel_fail(channel, kind == SSL_ERROR_SYSCALL && number ? strerror(number) : "the connection was closed");
    if (kind != SSL_ERROR_NONE)
        ERR_clear_error();
    return kind == SSL_ERROR_NONE;
}

static bool shake_hands(struct channel *channel)
{
    channel->is_ready = channel->is_ready || check(channel, SSL_do_handshake(channel->tls));
    return channel->is_ready;
}

static void receive(struct channel *channel)
{
    size_t size_before = channel->input.size, size;
    while (channel->input.size - size_before < READ_AT_ONCE &&
           check(channel,
                 SSL_read_ex(channel->tls, buffer_reserve(&channel->input, RECORD_SIZE_MAX), RECORD_SIZE_MAX, &size)))
        channel->input.size += size;
    if (channel->input.size == size_before)
        return;
    channel->heard_ms = uv_now(channel->watcher->loop);
    channel->on_input(channel);
}

/* What there is to write goes at the end of the turn. */
static void on_ready(uv_poll_t *watcher, int status, int events)
{
    struct channel *channel = watcher->data;
    channel->wants_room = false;
    if (shake_hands(channel) && (status < 0 || events & UV_READABLE))
        receive(channel);
    if (status < 0)
        channel_fail(channel, "the connection has failed");
}

void channel_flush(struct channel *channel)
{
    struct buffer *output = &channel->output;
    for (size_t size; !*channel->failure && channel->is_ready && !channel->wants_room &&
                      channel->output_sent < output->size &&
                      check(channel, SSL_write_ex(channel->tls, output->data + channel->output_sent,
                                                  output->size - channel->output_sent, &size));)
        channel->output_sent += size;
    if (channel->output_sent && 2 * channel->output_sent >= output->size) {
        buffer_drop_front(output, channel->output_sent);
        channel->output_sent = 0;
    }
    if (!output->size)
        buffer_reset(output, OUTPUT_KEPT);
    int events = UV_READABLE | (channel->wants_room ? UV_WRITABLE : 0);
    if (!*channel->failure && events != channel->watched_events)
        uv_poll_start(channel->watcher, channel->watched_events = events, on_ready);
}

void channel_open(struct channel *channel, uv_loop_t *loop, SSL_CTX *context, int socket, bool is_caller)
{
    channel->socket = socket;
    channel->watcher = watcher_new(loop, socket, channel);
    channel->heard_ms = uv_now(loop);
    channel->wants_room = is_caller;
    channel->tls = SSL_new(context);
    if (!channel->tls || !SSL_set_fd(channel->tls, socket))
        abort();
    SSL_set_app_data(channel->tls, channel);
    /* Only the key can complete a handshake: a listener has no certificate, and a caller trusts none. */
    SSL_set_verify(channel->tls, is_caller ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    (is_caller ? SSL_set_connect_state : SSL_set_accept_state)(channel->tls);
}

void channel_close(struct channel *channel)
{
    handle_free(channel->watcher);
    descriptor_close(&channel->socket);
    SSL_free(channel->tls);
    buffer_fini(&channel->input);
    buffer_fini(&channel->output);
}
