/* The routes of the protocol itself: /rpc and /events. */
#include <inttypes.h>

#include "broker/call.h"
#include "broker/doors/exchange.h"
#include "broker/feed.h"
#include "broker/reply.h"
#include "common/emit.h"
#include "session/topic.h"

/* For a request that never reached a method. Protocol 1 fixes these. */
static unsigned status_for(enum status refusal)
{
    switch (refusal) {
    case STATUS_OK:
        return 200;
    case STATUS_UNAUTHORIZED:
        return 403;
    case STATUS_RATE_LIMITED:
        return 429;
    case STATUS_STORE_UNAVAILABLE:
    case STATUS_ELSEWHERE:
    case STATUS_LIMIT_REACHED:
    case STATUS_FAILED:
        return 503;
    default:
        return 400;
    }
}

static bool check_credentials_given(struct connection *connection, bool needs_session)
{
    const struct claim *claim = &connection->exchange->claim;
    struct error error = { STATUS_OK };
    if (!claim->session_id.size && needs_session)
        error_set(&error, STATUS_INVALID_REQUEST, "Missing X-Session-Id header");
    else if (!claim->token.size)
        error_set(&error, STATUS_UNAUTHORIZED, "Missing X-Auth-Token header");
    if (error.status)
        exchange_refuse(connection, status_for(error.status), &error);
    return !error.status;
}

static void run_rpc(struct connection *connection)
{
    if (check_credentials_given(connection, connection->exchange->claim.protocol == 1))
        calls_receive(&connection->peer, buffer_slice(&connection->input));
}

static unsigned judge_rpc(struct connection *connection, struct buffer *body)
{
    return slice_is(buffer_slice(body), REPLY_NOTHING) ? 204 : status_for(connection->peer.refusal);
}

static void serve_events(struct follower *follower)
{
    struct peer *peer = follower->peer;
    BUFFER_AUTO struct buffer json = { 0 }, text = { 0 };
    struct feed feed = feed_open(peer->room, follower->cursor, feed_viewer(peer), follower->pattern);
    while (peer_has_room(peer) && feed_next(&feed, &json)) {
        /* A payload may have line breaks between its tokens, and one would end the event. */
        for (size_t index = 0; index < json.size; index++)
            if (json.data[index] == '\n' || json.data[index] == '\r')
                json.data[index] = ' ';
        text.size = 0;
        buffer_format(&text, "id: %" PRIu64 "\ndata: %s\n\n", feed.cursor, buffer_text(&json));
        struct slice part = buffer_slice(&text);
        peer_send(peer, 0, &part, 1);
    }
    follower->cursor = feed.cursor;
}

static bool follow_events(struct connection *connection, struct error *error)
{
    struct peer *peer = &connection->peer;
    struct slice cursor = exchange_header(connection, "last-event-id:"), types = exchange_query(connection, "types=");
    cursor = cursor.size ? cursor : exchange_query(connection, "after=");
    if (!auth_admit(peer, &connection->exchange->claim, error) || (types.data && !topic_check_pattern(types, error)))
        return false;
    const struct history *events = &peer->room->session->events;
    uint64_t after = events->floor;
    struct json number;
    if (cursor.size && (scan_document(cursor, &number) || !scan_unsigned(number, &after) || after > events->last_seq))
        return fail(error, STATUS_INVALID_PARAMS, "the cursor must be an event's seq, from 0 to %" PRIu64,
                    events->last_seq);
    feed_follow(peer, after, types, serve_events);
    return true;
}

static void run_events(struct connection *connection)
{
    exchange_complete_claim(connection);
    struct error error;
    if (!check_credentials_given(connection, true))
        return;
    if (follow_events(connection, &error))
        exchange_stream(connection, EVENTS_TYPE);
    else
        exchange_refuse(connection, status_for(error.status), &error);
}

const struct route core_routes[] = {
    { WSI_TOKEN_POST_URI, "/rpc", run_rpc, .judge = judge_rpc },
    { WSI_TOKEN_GET_URI, "/events", run_events, .takes_seat = true },
    { 0 },
};
