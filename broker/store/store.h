/*
 * Sessions in Redis. Each loop turn's records leave as one round: a stream entry for each session that changed, all
 * in one write. One round is in flight at a time, and the next gathers meanwhile, which is the group commit.
 *
 * Rounds are numbered, and a number is a ticket: output that shows a change waits until its ticket is confirmed.
 */
#pragma once

#include "broker/store/entry.h"
#include "broker/store/private_redis.h"
#include "broker/store/servers.h"

#define KEY_PREFIX "shoal:default:"
#define MASTER_KEY KEY_PREFIX "master" /* Its fingerprint. */
#define PROBE_KEY KEY_PREFIX "probe"

/* Will never be confirmed. */
#define TICKET_LOST UINT64_MAX

struct broker;
struct room;

/* How far a session's two logs go. */
struct log_marks {
    uint64_t events, topics;
};

/* What the store knows of one session. */
struct ledger {
    struct slice key;
    struct entry_id last;   /* Sent. */
    uint64_t confirmed_seq; /* 0 while Redis has confirmed nothing of it. */
    uint64_t ticket;        /* Covers its latest record. */
    struct buffer records;  /* Not yet sent. */
    struct entry header;    /* For those records. */
    struct link changed;    /* Has something for the next round. */
    struct link in_round;
    struct link recovering;
    struct log_marks sent, stored;
    size_t journal_bytes;
    uint64_t streamed_seq; /* The last event copied to the public stream. */

    struct snapshot *snapshot; /* Going out, a chunk a round. */
    uint64_t chunk_index;
    struct entry_id snapshot_start;
    size_t snapshot_bytes, expected_bytes;
    size_t understatement; /* How many times its expected size the last snapshot had: long names are not weighed. */
    bool wants_snapshot, wants_trim;
    bool wants_rewrite; /* Records were skipped or lost, so the next thing written must be a whole snapshot. */
    bool wants_deletion;
    /* Memory holds changes that Redis may not. Nothing of the session is shown until it has been read back. */
    bool is_stale;
    bool is_arriving;    /* It was another broker's, and is being claimed and read. Callers wait for that. */
    struct slice damage; /* Why it could not be read back. Its entries are left alone. */
};

struct store {
    struct broker *broker;
    struct servers servers;
    struct private_redis private;
    bool is_up, was_up;
    /* Redis is at its maxmemory. What drains or ends a session is still written past it, or it could never empty. */
    bool is_full;
    bool waits; /* Whether replies wait for Redis. */
    uint64_t failure_count;
    char cause[512];
    struct buffer warnings; /* JSON strings: what an operator's Redis may lose. */

    uint64_t next_ticket, confirmed_ticket, latest_ticket;
    size_t replies_owed; /* By the round in flight. */
    size_t unsent_bytes;
    bool wants_probe;
    bool is_urgent; /* Set by every change. Whoever clears it lets the changes wait for company, until next_round_ms. */
    uint64_t next_round_ms;
    struct link changed, in_round;
    uv_timer_t *round_timer, *retry_timer;

    uint64_t started_ms, retry_delay_ms;
    struct link recovery_queue, loaders;
    size_t loader_count;
};

/*
 * Connects in the background, then calls broker_store_up, or broker_abort if it cannot. By then every session of a
 * private Redis is loaded. Those of a shared one come through store_adopt.
 */
bool store_start(struct store *store, struct broker *broker, struct error *error);
/* Hangs up for good. Accepts a store that was never started. */
void store_close(struct store *store, const char *cause);
void store_stop(struct store *store);

/* Claims and loads a session that has no room, unless it turns out to have a live owner. The store must be up. */
void store_adopt(struct store *store, struct slice room_key);
/* The broker is on the roster, so its sessions may be claimed again. */
void store_recover(struct store *store);

/* A session's "journal", its "owner", or the "events" that are copied for other programs. */
const char *store_key(struct slice room_key, const char *part, struct arena *arena);
/* Asks one server for a page of journals' keys. */
void store_scan(struct redis *redis, const char *cursor, redis_callback *callback, void *context);
/* The room's key; absent if the stream is none of Shoal's. */
struct slice store_room_of_journal(struct slice key);
/* A command about one key, or several of one session. Only while connected. */
void store_command(struct store *store, const char *key, redis_callback *callback, void *context,
                   const char *const *words);
/* Fails the connection if the reply is an error, and says so. */
bool store_is_refusal(struct store *store, const redisReply *reply);
/* Stops the broker. */
void store_give_up(struct store *store, struct error *error);

void ledger_init(struct room *room);
void ledger_fini(struct room *room);

void journal_append(struct room *room, const struct record *record);
/* Sends a round, if there is something to send and none is in flight. */
void journal_commit(struct store *store);
/* Makes sure that a round is sent, so that its ticket tells whether a write would succeed. */
uint64_t journal_probe(struct store *store);
/* Replaces the journal of a session that has gone quiet with a snapshot, if that is worth it. */
void journal_tidy(struct room *room);
/* The room is freed once Redis has deleted the session. */
void journal_delete(struct room *room);
bool journal_is_settled(const struct store *store);

/* Whether a change would be accepted now; if not, says why. */
bool store_check_writable(const struct store *store, struct error *error);
/* The same for a change that adds data, which a full store refuses too. */
bool store_check_growable(const struct store *store, struct error *error);
void store_describe_failure(const struct store *store, struct error *error);

static inline bool store_is_writable(const struct store *store)
{
    return store->is_up || !store->waits;
}

/* `ticket` if output must still wait for it, else 0. */
static inline uint64_t store_pending(const struct store *store, uint64_t ticket)
{
    return store->waits && ticket > store->confirmed_ticket ? ticket : 0;
}

/* Between the files of the store. */
void journal_abandon_rounds(struct store *store);
/* In a shared Redis it also makes this broker the owner, and is answered with nil if `owner` no longer is. */
void journal_send_claim(struct room *room, const char *owner, redis_callback *callback, void *context);
/* Memory and Redis agree again, or will once the session has been rewritten. */
void ledger_restart(struct room *room, bool needs_rewrite);
void recovery_cancel(struct store *store);
void store_become_ready(struct store *store);
