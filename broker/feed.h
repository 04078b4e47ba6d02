/* Following a session's logs. Only what the store has confirmed is ever fed, so nothing here is held or taken back. */
#pragma once

#include "broker/peer.h"

/* A pass over the stored events after a cursor. Valid until the session changes. */
struct feed {
    const struct room *room;
    struct history_reader reader;
    struct slice viewer, pattern;
    uint64_t cursor;
    char type[NAME_SIZE_MAX + 1]; /* Of the event last given. */
};

/* `viewer` is an agent's name, or absent to see everything; an absent `pattern` takes every type. */
struct feed feed_open(const struct room *room, uint64_t after, struct slice viewer, struct slice pattern);
/* Overwrites `json` with the next event, or with a gap where events have expired. */
bool feed_next(struct feed *feed, struct buffer *json);

/* A standing cursor, pushed to a peer as fast as it reads. */
struct follower {
    struct link in_room, of_peer;
    struct peer *peer;
    uint64_t id, cursor;
    struct slice pattern;
    void (*serve)(struct follower *follower);
};

struct follower *feed_follow(struct peer *peer, uint64_t after, struct slice pattern,
                             void (*serve)(struct follower *follower));
void feed_unfollow(struct follower *follower);
void feed_unfollow_all(struct peer *peer);
/* The `serve` of a topic subscription. */
void feed_serve_topics(struct follower *follower);
/* The name whose view of the events a peer gets. */
struct slice feed_viewer(const struct peer *peer);

bool feed_has_audience(const struct room *room);
void feed_serve(struct room *room);
