/*
 * What this broker knows of the tenants. Their keys and terms are stored in one reserved session, which may be another
 * broker's, so each broker keeps a copy, and a call that waits for the next change.
 */
#pragma once

#include "broker/peer.h"
#include "broker/tenants/terms.h"

#define KEYS_SESSION "@keys"

/* A tenant has one for as long as it has a key. */
struct account {
    struct table_entry entry;
    struct tenant tenant;
    struct terms terms;
    struct link peers; /* Those that this broker has admitted. */
    size_t peer_count, key_count;
    size_t bytes; /* Of its sessions here, as last measured. */
};

struct accounts {
    struct table table, keys;
    struct link rooms;    /* Every tenant's, and none of the operator's. */
    struct link watchers; /* The calls that wait here for a change, this broker's own and others'. */
    struct peer watcher;
    struct buffer version;
    uint64_t heard_ms, measured_ms;
    bool is_asking;
};

void accounts_start(struct broker *broker);
/* The store is up. */
void accounts_refresh(struct broker *broker);
void accounts_sweep(struct broker *broker);
/* Before the rooms go, and after. */
void accounts_stop(struct broker *broker);
void accounts_free(struct broker *broker);

/* NULL if the tenant has no key, or if that cannot be known now. */
struct account *account_find(const struct broker *broker, const struct tenant *tenant, struct error *error);
/* The number of that key of the account's; 0 if it is none. */
uint64_t account_find_key(const struct broker *broker, const struct account *account, struct slice shown);
/* Counts the peer, and has it sent away once its key is revoked, or with 0, once all of them are. */
bool account_admit(struct account *account, struct peer *peer, uint64_t key_number, struct error *error);
/* Safe for any peer. */
void account_release(struct peer *peer);
