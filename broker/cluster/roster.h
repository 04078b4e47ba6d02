/*
 * The brokers on one Redis. Each holds one lease, for all its sessions. One script renews it, strikes out the brokers
 * whose leases have run out, and returns those that are left.
 */
#pragma once

#include "common/address.h"
#include "common/buffer.h"

struct cluster;

enum {
    TENURE_SIZE = 48,
    RENEWALS_PER_LEASE = 10,
};

/* One stay of a broker on the roster. It is told by its term, which no other has. Written as "NODE TERM". */
struct tenure {
    uint64_t node, term;
};

struct colleague {
    struct tenure tenure;
    char address[64]; /* Where it takes links. */
};

struct roster {
    struct tenure own; /* Term 0 while this broker is not on it. */
    char name[TENURE_SIZE], run[17];
    struct buffer brokers; /* Of struct colleague, by node; this one too. */
    uint64_t term;         /* Rises whenever a broker comes or goes. */
    uint64_t founded_ms, redis_ms;
    uint64_t asked_ms, safe_until_ms;
    bool is_connected, is_asking, wants_more, has_lapsed;
};

/* Term 0 for text that names none. */
struct tenure tenure_read(const char *text);
void tenure_write(struct tenure tenure, char text[TENURE_SIZE]);

/* Joins or renews, as soon as the last request is answered. The first answer on a connection calls store_recover. */
void roster_renew(struct cluster *cluster);
/* The same, but only on a connection that has been used for it. */
void roster_refresh(struct cluster *cluster);
/* Calls cluster_lapse if the lease could be about to run out. */
void roster_check_lease(struct cluster *cluster);
/* Blocks, briefly. */
void roster_leave(struct cluster *cluster);

/* NULL if that node has no broker. */
const struct colleague *roster_find(const struct roster *roster, uint64_t node);
bool roster_has(const struct roster *roster, struct tenure tenure);
/* Whether it is over for good. One that began after the last answer is neither this nor on the roster. */
bool roster_has_lost(const struct roster *roster, struct tenure tenure);

static inline size_t roster_count(const struct roster *roster)
{
    return BUFFER_COUNT(&roster->brokers, struct colleague);
}

static inline const struct colleague *roster_at(const struct roster *roster, size_t index)
{
    return &BUFFER_ITEMS(&roster->brokers, struct colleague)[index];
}
