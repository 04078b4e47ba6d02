/* A broker's part among those that share its Redis; see docs/cluster.md. With a private Redis there is none. */
#pragma once

#include <inttypes.h>

#include "broker/actors.h"
#include "broker/cluster/orphans.h"
#include "broker/cluster/owners.h"

#define NODE_FORMAT "%012" PRIx64

/* Where the call that has just failed with STATUS_ELSEWHERE should go, and as whom. */
struct diversion {
    struct buffer room_key; /* Empty for every broker. */
    struct buffer standing; /* An open object. */
};

struct cluster {
    struct broker *broker;
    struct roster roster;
    struct trunks trunks;
    struct owners owners;
    struct orphans orphans;
    struct diversion diversion;
    struct actor abroad; /* Stands for the actors of other nodes. Its queue has the jobs that have yet to leave. */
    struct link stalled_peers; /* Whose input waits for another broker. */
    uv_timer_t *timer;
};

/* Sets broker->cluster if the Redis is shared. Call before store_start, and cluster_stop even if it fails. */
bool cluster_start(struct broker *broker, struct error *error);
/* Hands the sessions over, so nothing may be served afterwards. Call while the store is open. */
void cluster_leave(struct cluster *cluster);
/* Call once the store is closed and the peers are gone. */
void cluster_stop(struct broker *broker);

/* At each end of a turn: before calls are resumed, and after peers are flushed. */
void cluster_settle(struct cluster *cluster);
bool cluster_has_work(const struct cluster *cluster);
/* Whether the sessions that were without an owner at the start have been read. */
bool cluster_has_loaded(const struct cluster *cluster);
/* For an actor that has to tell whose stored work is whose: adds this `node`, and the live `nodes`. Accepts NULL. */
void cluster_emit_nodes(const struct cluster *cluster, struct buffer *out);
/* Adds `node` and `brokers`. */
void cluster_emit_status(const struct cluster *cluster, struct buffer *out);

/* News from the store, the roster and the trunks. */
void cluster_use_store(struct cluster *cluster);
void cluster_lose_store(struct cluster *cluster);
void cluster_follow_roster(struct cluster *cluster);
void cluster_use_trunk(struct cluster *cluster);
/* Others may take the sessions now; and they have been told to. */
void cluster_lapse(struct cluster *cluster);
void cluster_expel(struct cluster *cluster);

/* Call between reading requests and running them: the process may have been frozen for any time. */
static inline void cluster_check_lease(struct cluster *cluster)
{
    if (cluster)
        roster_check_lease(cluster);
}

/* The least epoch for a claim or a new session. It follows Redis's clock, so it also passes that of a deleted one. */
static inline uint64_t cluster_epoch(const struct cluster *cluster)
{
    return cluster ? cluster->roster.redis_ms : 1;
}

/* 0 with a private Redis. */
static inline uint64_t cluster_node(const struct cluster *cluster)
{
    return cluster ? cluster->roster.own.node : 0;
}

static inline bool cluster_is_abroad(const struct cluster *cluster, uint64_t node)
{
    return cluster && node && node != cluster->roster.own.node;
}
