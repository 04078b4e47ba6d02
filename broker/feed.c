#include "broker/feed.h"

#include "broker/doors/nng.h"
#include "common/clock.h"
#include "common/emit.h"
#include "session/event.h"
#include "session/topic.h"

struct feed feed_open(const struct room *room, uint64_t after, struct slice viewer, struct slice pattern)
{
    return (struct feed){ room, history_read(&room->session->events, after), viewer, pattern, after };
}

/* The next stored record after `*cursor`. Where there is a gap before it, gives type 0 and the gap's last seq. */
static bool read_stored(struct history_reader *reader, uint64_t stored_seq, uint64_t *cursor, struct record *record)
{
    struct history_reader before = *reader;
    if (*cursor >= stored_seq || !history_next(reader, record))
        return false;
    if (record->seq > *cursor + 1) {
        *record = (struct record){ .seq = lesser(record->seq - 1, stored_seq) };
        *reader = before;
    }
    *cursor = record->seq;
    return true;
}

bool feed_next(struct feed *feed, struct buffer *json)
{
    struct record event;
    json->size = 0;
    for (uint64_t after = feed->cursor;
         read_stored(&feed->reader, feed->room->ledger.stored.events, &feed->cursor, &event); after = feed->cursor) {
        struct slice type = slice_head(event.type ? event_type(&event) : SLICE("gap"), NAME_SIZE_MAX);
        *slice_put(feed->type, type) = '\0';
        if (!event.type)
            event_emit_gap(after, event.seq, broker_now_ms(feed->room->broker), json);
        else if (event_is_visible(&event, feed->viewer) && (!feed->pattern.size || topic_matches(feed->pattern, type)))
            event_emit(&event, json);
        if (json->size)
            return true;
    }
    return false;
}

struct slice feed_viewer(const struct peer *peer)
{
    return peer->credential == CREDENTIAL_AGENT ? peer->seat->entry.key : NO_SLICE;
}

struct follower *feed_follow(struct peer *peer, uint64_t after, struct slice pattern,
                             void (*serve)(struct follower *follower))
{
    struct follower *follower = memory_zeroed(sizeof *follower);
    *follower = (struct follower){
        .peer = peer, .id = ++peer->last_follower_id, .cursor = after, .pattern = slice_copy(pattern), .serve = serve
    };
    list_append(&peer->room->followers, &follower->in_room);
    list_append(&peer->followers, &follower->of_peer);
    room_touch(peer->room);
    return follower;
}

void feed_unfollow(struct follower *follower)
{
    list_remove(&follower->in_room);
    list_remove(&follower->of_peer);
    slice_free(&follower->pattern);
    free(follower);
}

void feed_unfollow_all(struct peer *peer)
{
    LIST_EACH (struct follower, follower, &peer->followers, of_peer)
        feed_unfollow(follower);
}

void feed_serve_topics(struct follower *follower)
{
    struct peer *peer = follower->peer;
    struct history_reader reader = history_read(&peer->room->session->topics, follower->cursor);
    BUFFER_AUTO struct buffer params = { 0 };
    struct record record;
    for (uint64_t after = follower->cursor;
         peer_has_room(peer) && read_stored(&reader, peer->room->ledger.stored.topics, &follower->cursor, &record);
         after = follower->cursor) {
        if (record.type && !topic_matches(follower->pattern, record.target))
            continue;
        params.size = 0;
        emit_open(&params, NULL, '{');
        emit_number(&params, "subscription", follower->id);
        if (record.type) {
            topic_emit(&record, &params);
        } else {
            emit_number(&params, "firstMissing", after + 1);
            emit_number(&params, "lastMissing", record.seq);
        }
        emit_close(&params, '}');
        peer_notify(peer, 0, record.type ? "topic.message" : "topic.gap", buffer_slice(&params));
    }
}

bool feed_has_audience(const struct room *room)
{
    return !list_is_empty(&room->followers) || room->session->webhooks.count || room->broker->settings.nng;
}

void feed_serve(struct room *room)
{
    LIST_EACH (struct follower, follower, &room->followers, in_room)
        follower->serve(follower);
    if (!room->broker->settings.nng)
        return;
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer json = { 0 };
    struct feed feed = feed_open(room, room->published_seq, NO_SLICE, NO_SLICE);
    while (feed_next(&feed, &json))
        nng_door_publish(room->broker, room_label(room, &arena), buffer_slice(&json));
    room->published_seq = feed.cursor;
}
