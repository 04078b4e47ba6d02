/*
 * The search for sessions whose owner has left the roster. Every broker makes it after each change of the roster, and
 * takes its share. One that a caller wants sooner goes to the broker that was asked.
 */
#pragma once

#include "broker/store/servers.h"

struct cluster;

struct orphans {
    struct server *server; /* That is being scanned; NULL between searches. */
    char cursor[32];
    struct link candidates; /* Whose owners have been asked for. */
    bool is_wanted, has_searched;
};

/* Now if the store is up, and after the search that is under way. */
void orphans_search(struct cluster *cluster);
void orphans_lose_store(struct cluster *cluster);
