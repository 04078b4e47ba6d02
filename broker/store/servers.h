/*
 * Redis as the store sees it, whatever its shape: one server, the master that Sentinels name, or the masters of a Redis
 * Cluster. It is open or closed as a whole, so the loss of any server that holds keys is a failure of all.
 */
#pragma once

#include "broker/store/redis.h"
#include "common/list.h"

enum {
    SLOT_COUNT = 16384,
};

/* It lasts as long as the servers do, and may be opened many times. */
struct server {
    struct redis redis;
    struct link link;
    struct servers *servers;
    struct host_and_port name;
    struct address address; /* Of size 0 until its name has been resolved. */
    struct lookup *lookup;  /* While that is going on. */
    bool has_slots;
};

struct servers {
    uv_loop_t *loop;
    uint64_t timeout_ms, replicas;
    bool may_be_cluster;
    void (*on_open)(struct servers *servers);
    /* Everything is closed by then, and the callbacks of unanswered commands are never called. */
    void (*on_failure)(struct servers *servers, const char *cause);

    struct redis_url url;
    size_t host_count;
    struct link known, sentinels; /* The next to try comes first. */
    struct server *main;          /* The one server, or one of the masters. NULL while closed. */
    struct server **slots;        /* NULL unless it is a Redis Cluster. */
    struct link postponed;        /* Commands whose keys are being moved. */
    uv_timer_t *watch_timer, *postponed_timer;
};

/* The fields above `url` must be set. Blocks to resolve names. Call servers_fini even if it fails. */
bool servers_init(struct servers *servers, const char *url, struct arena *arena, struct error *error);
void servers_fini(struct servers *servers);
/* Ends in on_open or on_failure, now or later. */
void servers_open(struct servers *servers);
/* Safe to repeat. Does not call on_failure. */
void servers_close(struct servers *servers);
void servers_fail(struct servers *servers, const char *cause);
/* Writes what is queued, as far as the sockets take it. */
void servers_flush(struct servers *servers);
/* Takes what has arrived, without waiting for the loop to say so. */
void servers_receive(struct servers *servers);
size_t servers_unsent_bytes(const struct servers *servers);
/* The servers that hold keys, in turn: NULL gives the first, and the last gives NULL. */
struct server *servers_next_master(const struct servers *servers, const struct server *after);

/* As Redis Cluster reckons it. */
unsigned slot_of(struct slice key);

/* Where a command about the key goes. Only while open. */
static inline struct redis *servers_for(const struct servers *servers, struct slice key)
{
    return &(servers->slots ? servers->slots[slot_of(key)] : servers->main)->redis;
}

/* Between servers.c, sentinels.c, slots.c and lookup.c. The first two fail the servers when they fail. */
struct server *server_reach(struct servers *servers, const struct host_and_port *name);
bool server_open(struct server *server);
struct server *servers_rotate(struct link *list);
void sentinels_ask(struct servers *servers);
void sentinels_on_failure(struct redis *redis, const char *cause);
void slots_ask(struct servers *servers);
bool slots_redirect(struct redis *redis, const char *refusal, struct slice command, struct expectation expected);
void slots_forget(struct servers *servers);
/* Off the loop. A server that is open and has no address is then connected; any other has it for a later try. */
void lookup_begin(struct server *server);
void lookup_abandon(struct server *server);
/* Any other is resolved without asking anybody. */
bool host_is_name(const char *host);
