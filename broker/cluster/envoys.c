#include "broker/cluster/envoys.h"

#include <errno.h>

#include "broker/auth.h"
#include "broker/cluster/cluster.h"
#include "broker/cluster/relay.h"
#include "broker/doors/listeners.h"
#include "broker/harness.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    RESPONSE_READ_SIZE = 64 * 1024,
};

struct envoy {
    struct peer peer;
    struct strand strand;
    size_t sent_size; /* Of the outbox. It stays there until the other broker has written it. */
    /* A call's standing; a socket's messages that have to wait, each after its size; or the unwritten HTTP request. */
    struct buffer input;
    uint64_t run_bytes; /* Of a socket's messages, since the last report. */
    bool is_admitted;
    /* An HTTP request is served by this broker's own door, through a pair of sockets. */
    int socket;
    uv_poll_t *watcher;
};

static struct envoy *envoy_of(struct peer *peer)
{
    return CONTAINER_OF(peer, struct envoy, peer);
}

static void close_socket(struct envoy *envoy)
{
    handle_free(envoy->watcher);
    envoy->watcher = NULL;
    descriptor_close(&envoy->socket);
}

static void envoy_free(struct envoy *envoy)
{
    strand_close(&envoy->strand);
    peer_fini(&envoy->peer);
    close_socket(envoy);
    buffer_fini(&envoy->input);
    free(envoy);
}

static void send_released(struct envoy *envoy)
{
    struct slice bytes = slice_after(outbox_released(&envoy->peer.outbox), envoy->sent_size);
    if (bytes.size)
        strand_send(&envoy->strand, PARCEL_DATA, bytes);
    envoy->sent_size += bytes.size;
}

static void flush_call(struct peer *peer)
{
    if (peer->refusal && outbox_released(&peer->outbox).size)
        strand_send(&envoy_of(peer)->strand, PARCEL_REFUSED, slice_of(status_reason(peer->refusal)));
    send_released(envoy_of(peer));
}

static struct json standing_of(struct peer *peer)
{
    return (struct json){ buffer_slice(&envoy_of(peer)->input), KIND_OBJECT };
}

/* The other broker has checked any credential that it states, and leaves a claim to the one that has the session. */
static bool admit_call(struct peer *peer, struct call *call)
{
    struct json standing = standing_of(peer), acts_for = scan_get(standing, "actsFor");
    if (peer->credential)
        return true;
    if (acts_for.kind)
        return harness_seat_for(peer, acts_for, call->error);
    return auth_admit_call(call, (struct claim){ scan_string(scan_get(standing, "token"), &call->arena),
                                                 scan_string(scan_get(standing, "sessionId"), &call->arena),
                                                 scan_string(scan_get(standing, "sandboxName"), &call->arena),
                                                 peer->protocol });
}

static void open_call(struct envoy *envoy, struct slice payload)
{
    static const struct door client_door = { .admit = admit_call, .flush = flush_call };
    static const struct door actor_door = { .admits_actors = true, .admit = admit_call, .flush = flush_call };
    struct peer *peer = &envoy->peer;
    ARENA_AUTO struct arena arena = { 0 };
    struct error error;
    uint64_t size;
    size = varint_take(&payload, &size) ? lesser(size, payload.size) : 0;
    buffer_append(&envoy->input, slice_head(payload, size));
    struct json standing = standing_of(peer);
    peer->door = scan_is_true(scan_get(standing, "mayBeActor")) ? &actor_door : &client_door;
    peer->credential = (enum credential)scan_number(scan_get(standing, "credential"));
    peer->protocol = (uint8_t)scan_number(scan_get(standing, "protocol"));
    peer->wants_part = scan_is_true(scan_get(standing, "wantsPart"));
    if (tenant_read(scan_string(scan_get(standing, "tenant"), &arena), &peer->tenant, &error))
        calls_receive(peer, slice_after(payload, size));
    else
        calls_refuse(peer, &error);
}

static void run_message(struct envoy *envoy, struct slice text)
{
    envoy->run_bytes += text.size + 1;
    if (!envoy->peer.is_closing)
        calls_receive_message(&envoy->peer, text);
    peer_request_flush(&envoy->peer);
}

static void run_backlog(struct envoy *envoy)
{
    struct slice rest = buffer_slice(&envoy->input);
    for (uint64_t size; rest.size && !peer_must_wait(&envoy->peer) && varint_take(&rest, &size);
         rest = slice_after(rest, size))
        run_message(envoy, slice_head(rest, size));
    if (rest.size)
        buffer_drop_front(&envoy->input, envoy->input.size - rest.size);
    else
        buffer_fini(&envoy->input);
}

static void take_message(struct envoy *envoy, struct slice text)
{
    if (!envoy->input.size && !peer_must_wait(&envoy->peer)) {
        run_message(envoy, text);
        return;
    }
    varint_append(&envoy->input, text.size);
    buffer_append(&envoy->input, text);
}

static void flush_socket(struct peer *peer)
{
    struct envoy *envoy = envoy_of(peer);
    run_backlog(envoy);
    if (!envoy->is_admitted && relay_is_admitted(peer))
        strand_send(&envoy->strand, PARCEL_ADMITTED, NO_SLICE);
    envoy->is_admitted |= relay_is_admitted(peer);
    send_released(envoy);
    strand_send_taken(&envoy->strand, envoy->run_bytes);
    envoy->run_bytes = 0;
    if (outbox_is_holding(&peer->outbox) || peer->relay || (peer->credential && !peer->is_closing))
        return;
    if (!peer->is_closing)
        strand_send(&envoy->strand, PARCEL_REFUSED, NO_SLICE);
    envoy_free(envoy);
}

static void expire_socket(struct peer *peer)
{
    envoy_free(envoy_of(peer));
}

static const struct door socket_door = { .is_socket = true, .flush = flush_socket, .expire = expire_socket };

static void on_http_ready(uv_poll_t *watcher, int status, int events)
{
    struct envoy *envoy = watcher->data;
    ssize_t size = envoy->input.size ? send(envoy->socket, envoy->input.data, envoy->input.size, MSG_NOSIGNAL) : 0;
    if (size > 0 || (size < 0 && errno != EAGAIN))
        buffer_drop_front(&envoy->input, size > 0 ? (size_t)size : envoy->input.size);
    struct buffer *out = outbox_extend(&envoy->peer.outbox, 0, RESPONSE_READ_SIZE);
    size = recv(envoy->socket, buffer_reserve(out, RESPONSE_READ_SIZE), RESPONSE_READ_SIZE, 0);
    out->size += size > 0 ? (size_t)size : 0;
    if (!size || (size < 0 && errno != EAGAIN && errno != EINTR))
        close_socket(envoy);
    peer_request_flush(&envoy->peer);
}

static void flush_http(struct peer *peer)
{
    struct envoy *envoy = envoy_of(peer);
    int events = (peer_has_room(peer) ? UV_READABLE : 0) | (envoy->input.size ? UV_WRITABLE : 0);
    send_released(envoy);
    if (envoy->watcher)
        uv_poll_start(envoy->watcher, events, on_http_ready);
    else if (!outbox_size(&peer->outbox))
        envoy_free(envoy);
}

static void open_http(struct envoy *envoy, struct slice request)
{
    static const struct door door = { .flush = flush_http };
    struct broker *broker = envoy->peer.broker;
    int pair[2];
    envoy->peer.door = &door;
    peer_request_flush(&envoy->peer);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    envoy->socket = pair[0];
    envoy->watcher = watcher_new(&broker->loop, pair[0], envoy);
    buffer_append(&envoy->input, request);
    listeners_adopt(broker->listeners, pair[1]);
}

static void on_parcel(struct strand *strand, enum parcel kind, struct slice payload)
{
    struct envoy *envoy = CONTAINER_OF(strand, struct envoy, strand);
    struct peer *peer = &envoy->peer;
    if (kind == PARCEL_DATA && peer->door->is_socket) {
        take_message(envoy, payload);
    } else if (kind == PARCEL_TAKEN) {
        size_t size = lesser(parcel_taken(payload), envoy->sent_size);
        outbox_take(&peer->outbox, size);
        envoy->sent_size -= size;
        peer_wrote(peer);
        peer_request_flush(peer);
    } else if (kind >= PARCEL_END) {
        envoy_free(envoy);
    }
}

void envoy_admit(struct trunk *trunk, uint64_t id, enum parcel opening, struct slice payload)
{
    struct envoy *envoy = memory_zeroed(sizeof *envoy);
    *envoy = (struct envoy){ .strand.receive = on_parcel, .socket = -1 };
    peer_init(&envoy->peer, trunk->cluster->broker, &socket_door);
    strand_attach(&envoy->strand, trunk, id);
    if (opening == PARCEL_CALL)
        open_call(envoy, payload);
    else if (opening == PARCEL_HTTP)
        open_http(envoy, payload);
    else
        run_message(envoy, payload);
}
