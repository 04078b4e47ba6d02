/* A session as the broker hosts it: its state, its place in the store, and who is connected to it or waiting on it. */
#pragma once

#include "broker/broker.h"
#include "common/frame.h"
#include "common/tenant.h"

/* What a parked call can wait for, besides mail. */
enum change {
    CHANGE_AGENTS,
    CHANGE_RECEIPTS,
    CHANGE_TASKS,
    CHANGE_QUESTIONS,
    CHANGE_EVENTS,
    CHANGE_COUNT,
};

/* The peers that act under one name. It lasts as long as they do. */
struct seat {
    struct table_entry entry; /* Owns the name. */
    struct room *room;
    struct member *member; /* NULL once it is unregistered. */
    struct link peers, polls, touched;
    bool needs_check; /* Some of its peers may have lost their right to be here. */
};

struct room {
    struct table_entry entry; /* Owns the room's key. */
    struct slice id;
    struct broker *broker;
    struct session *session;
    struct ledger ledger;

    struct table seats;
    struct link peers, followers;
    struct link waiting[CHANGE_COUNT];
    unsigned changes; /* A bit for each kind since the last turn. */
    struct link touched, swept;
    uint64_t used_ms;
    uv_timer_t *timer;
    uint64_t timer_ms;
    uint64_t published_seq;
    uint64_t unannounced_seq; /* Notifications from this event on were withdrawn when the store failed; or 0. */
    struct link postings;
    struct tenant tenant;
    struct link of_tenants;
};

/* A session whose id starts with '@' is the broker's own: it holds an actor's state, is not listed and never idles out.
 */
static inline bool is_reserved(struct slice session_id)
{
    return slice_starts_with(session_id, SLICE("@"));
}

/* "TENANT:{ID}", which tells a session from all others: among rooms, between brokers and in Redis. */
struct slice room_key(const struct tenant *tenant, struct slice id, struct arena *arena);
/* For where no credential says whose it is: the id, or for a tenant's "@TENANT:ID". */
struct slice room_label(const struct room *room, struct arena *arena);
/* Takes the tenant off a label, which leaves the id. */
struct tenant label_take_tenant(struct slice *label);

/* Among this broker's own. room_seek knows of the others'. */
struct room *room_find(const struct broker *broker, const struct tenant *tenant, struct slice id);
struct room *room_at(const struct broker *broker, struct slice key);
/* With an empty session. */
struct room *room_new(struct broker *broker, struct slice key);
/* Whether a session could have that id. */
bool room_check_id(const struct broker *broker, struct slice id, struct error *error);
/* A new session, after room_seek unless the id is random; NULL if the id is bad or taken, or if a limit or the store
 * forbids it. */
struct room *room_create(struct broker *broker, const struct tenant *tenant, struct slice id, struct slice chosen_token,
                         struct error *error);
/* The same for a reserved id, which room_create refuses. */
struct room *room_reserve(struct broker *broker, const struct tenant *tenant, struct slice id, struct error *error);
/* Closes its peers with the reason. */
void room_free(struct room *room, enum close_code code, const char *reason);
/* Frees it, and has its sandboxes' files removed. */
void room_delete(struct room *room);
/* False while it cannot be shown: stale, damaged or being deleted. */
bool room_check_usable(const struct room *room, struct error *error);
/* The session, with its clock set for a command. */
struct session *room_session(struct room *room);

/* What output that shows this session must wait for; 0 if nothing. */
static inline uint64_t room_ticket(const struct room *room)
{
    return store_pending(&room->broker->store, room->ledger.ticket);
}

static inline bool room_is_usable(const struct room *room)
{
    return !room->ledger.is_stale && !room->ledger.wants_deletion;
}

struct seat *seat_get(struct room *room, struct member *member);
void seat_touch(struct seat *seat);

/* Has room_settle run at the end of this turn, which wakes waiting calls, feeds followers and sets the timer. */
void room_touch(struct room *room);
void room_settle(struct room *room);
/* Closes idle sessions, deletes expired ones, and tidies quiet journals; a bounded number each time. */
void rooms_sweep(struct broker *broker);

/* News from the store. */
void room_stored(struct room *room);
void room_make_stale(struct room *room);
void room_replace_session(struct room *room, struct session *session);
void room_resume(struct room *room);
/* It has been read, or found damaged. Does nothing unless it has come from another broker. */
void room_arrive(struct room *room);
/* The store is down and the lease in doubt: nothing of it is shown until it has been claimed again. */
void room_withhold(struct room *room, bool dismisses);
