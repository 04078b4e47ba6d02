#include "broker/cluster/relay.h"

#include "broker/cluster/cluster.h"
#include "broker/cluster/errands.h"
#include "broker/reply.h"
#include "common/clock.h"

enum {
    /* Of a socket's messages: while the owner has yet to run this much, no more is read. */
    WINDOW_BYTES = 256 * 1024,
    CLOSE_PATIENCE_MS = 5000,
};

struct relay {
    struct strand strand;
    struct seeker seeker;
    struct peer *peer;
    const struct relay_kind *kind;
    struct slice room_key, opening;
    uint64_t reported_end; /* The place in the outbox up to which the owner knows that it is written. */
    uint64_t unrun_bytes;
    bool is_admitted, has_begun;
};

static void set_stalled(struct peer *peer, bool is_stalled)
{
    if (is_stalled) {
        list_append(&peer->broker->cluster->stalled_peers, &peer->throttled);
    } else if (link_is_listed(&peer->throttled)) {
        list_remove(&peer->throttled);
        peer_request_flush(peer);
    }
}

void relay_free(struct relay *relay)
{
    set_stalled(relay->peer, false);
    relay->peer->relay = NULL;
    strand_close(&relay->strand);
    list_remove(&relay->seeker.link);
    slice_free(&relay->room_key);
    slice_free(&relay->opening);
    free(relay);
}

void relay_wrote(struct relay *relay)
{
    uint64_t end = greater(outbox_start(&relay->peer->outbox), relay->reported_end);
    strand_send_taken(&relay->strand, end - relay->reported_end);
    relay->reported_end = end;
}

static void stay(struct relay *relay, const struct error *error)
{
    struct peer *peer = relay->peer;
    const struct relay_kind *kind = relay->kind;
    struct slice opening = relay->opening;
    relay->opening = NO_SLICE;
    relay_free(relay);
    kind->stay(peer, opening, error);
    slice_free(&opening);
}

static void seek(struct seeker *seeker, const struct error *error)
{
    struct relay *relay = CONTAINER_OF(seeker, struct relay, seeker);
    struct cluster *cluster = relay->peer->broker->cluster;
    struct trunk *trunk;
    enum place place = error ? PLACE_HERE : owners_place(cluster, relay->room_key, &trunk);
    if (place == PLACE_HERE) {
        stay(relay, error);
    } else if (place == PLACE_UNKNOWN) {
        owners_await(cluster, relay->room_key, seeker);
    } else {
        relay->reported_end = outbox_end(&relay->peer->outbox);
        strand_attach(&relay->strand, trunk, 0);
        strand_send(&relay->strand, relay->kind->opening, relay->opening);
    }
}

static void take_output(struct relay *relay, struct slice bytes)
{
    struct peer *peer = relay->peer;
    if (!relay->has_begun && relay->kind->begin)
        relay->kind->begin(peer);
    relay->has_begun = true;
    buffer_append(outbox_extend(&peer->outbox, 0, bytes.size), bytes);
    peer_request_flush(peer);
}

static void end(struct relay *relay, enum parcel kind, struct slice cause)
{
    struct peer *peer = relay->peer;
    const struct relay_kind *relay_kind = relay->kind;
    struct error error;
    /* Authenticating twice does no harm, so a client need not notice that it came at a bad moment. */
    if (kind == PARCEL_BROKEN && !relay->has_begun && relay_kind->opening == PARCEL_SOCKET &&
        relay->opening.data[0] == '{') {
        owners_await(peer->broker->cluster, relay->room_key, &relay->seeker);
        return;
    }
    error_set(&error, STATUS_STORE_UNAVAILABLE, "the session's broker is gone: %.*s", SLICE_ARGS(cause));
    relay_free(relay);
    relay_kind->end(peer, kind == PARCEL_BROKEN ? &error : NULL);
}

static void on_parcel(struct strand *strand, enum parcel kind, struct slice payload)
{
    struct relay *relay = CONTAINER_OF(strand, struct relay, strand);
    struct peer *peer = relay->peer;
    if (kind == PARCEL_DATA) {
        take_output(relay, payload);
    } else if (kind == PARCEL_TAKEN) {
        relay->unrun_bytes -= lesser(parcel_taken(payload), relay->unrun_bytes);
        set_stalled(peer, !relay->is_admitted || relay->unrun_bytes > WINDOW_BYTES);
    } else if (kind == PARCEL_ADMITTED) {
        relay->is_admitted = true;
        peer_set_deadline(peer, 0);
        set_stalled(peer, false);
    } else if (kind == PARCEL_REFUSED) {
        if (relay->is_admitted)
            peer_set_deadline(peer, peer->broker->settings.auth_timeout.value);
        relay_free(relay);
    } else {
        end(relay, kind, payload);
    }
}

bool relay_is_needed(struct peer *peer, const struct claim *claim)
{
    struct room *room;
    struct error error;
    peer->tenant = auth_tenant_of(peer->broker, claim);
    return !room_seek(peer, claim->session_id, &room, &error) && error.status == STATUS_ELSEWHERE;
}

void relay_begin(struct peer *peer, const struct relay_kind *kind, struct slice session_id, struct slice opening)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct relay *relay = peer->relay = memory_zeroed(sizeof *relay);
    *relay = (struct relay){ .strand.receive = on_parcel,
                             .seeker.wake = seek,
                             .peer = peer,
                             .kind = kind,
                             .room_key = slice_copy(room_key(&peer->tenant, session_id, &arena)),
                             .opening = slice_copy(opening) };
    /* What follows session.auth waits for its outcome, which decides where that goes. */
    set_stalled(peer, peer->door->is_socket);
    seek(&relay->seeker, NULL);
}

static void run_message_here(struct peer *peer, struct slice text, const struct error *error)
{
    calls_receive(peer, text);
}

/* The owner's last bytes were a close frame. */
static void end_socket(struct peer *peer, const struct error *error)
{
    if (error) {
        peer_dismiss(peer, CLOSE_TRY_LATER, error->text);
        return;
    }
    peer->is_closing = true;
    peer_set_deadline(peer, CLOSE_PATIENCE_MS);
}

/* Empty unless the request is session.auth. */
static struct claim claim_in(struct json request, struct arena *arena)
{
    if (!scan_string_is(scan_get(request, "method"), SLICE("session.auth")))
        return (struct claim){ 0 };
    struct json params = scan_get(request, "params");
    return (struct claim){ scan_string(scan_get(params, "token"), arena),
                           scan_string(scan_get(params, "sessionId"), arena) };
}

/* The first claim says where a batch goes. The owner cannot count failed logins, so none of them may be a guess. */
static struct claim claim_to_pass_on(const struct peer *peer, struct json message, struct arena *arena)
{
    struct claim first = claim_in(message, arena);
    bool may_pass = auth_may_pass_on(peer, &first);
    if (message.kind == KIND_ARRAY)
        SCAN_EACH (entry, message) {
            struct claim claim = claim_in(entry.value, arena);
            may_pass &= auth_may_pass_on(peer, &claim);
            first = first.session_id.size ? first : claim;
        }
    return may_pass ? first : (struct claim){ 0 };
}

/* Inlined, it would make every socket's message pay for its frame. */
__attribute__((noinline)) bool relay_take_message(struct peer *peer, struct slice text)
{
    static const struct relay_kind socket_relay = { PARCEL_SOCKET, run_message_here, .end = end_socket };
    struct relay *relay = peer->relay;
    if (relay) {
        strand_send(&relay->strand, PARCEL_DATA, text);
        /* With a byte for each message, so that empty ones count. */
        relay->unrun_bytes += text.size + 1;
        set_stalled(peer, relay->unrun_bytes > WINDOW_BYTES);
        return true;
    }
    ARENA_AUTO struct arena arena = { 0 };
    struct json request;
    scan_document(text, &request);
    struct claim claim = claim_to_pass_on(peer, request, &arena);
    if (!claim.session_id.size || !relay_is_needed(peer, &claim))
        return false;
    relay_begin(peer, &socket_relay, claim.session_id, text);
    return true;
}

bool relay_is_admitted(const struct peer *peer)
{
    return peer->credential || (peer->relay && peer->relay->is_admitted);
}
