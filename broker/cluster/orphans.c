#include <stdio.h>

#include "broker/cluster/cluster.h"

struct candidate {
    struct link link;
    struct cluster *cluster;
    struct slice room_key;
};

static bool on_keys(void *context, redisReply *reply);

static void scan_on(struct cluster *cluster)
{
    struct orphans *orphans = &cluster->orphans;
    if (strcmp(orphans->cursor, "0") == 0)
        orphans->server = servers_next_master(&cluster->broker->store.servers, orphans->server);
    if (orphans->server) {
        store_scan(&orphans->server->redis, orphans->cursor, on_keys, cluster);
        return;
    }
    orphans->has_searched = true;
    if (orphans->is_wanted)
        orphans_search(cluster);
}

/* A node that is back has its own again, with their sandboxes. Every broker reckons the rest alike. */
static bool is_heir(const struct roster *roster, struct slice room_key, struct tenure owner)
{
    const struct colleague *heir =
        roster_find(roster, owner.node) ?: roster_at(roster, slot_of(room_key) % roster_count(roster));
    return heir->tenure.node == roster->own.node;
}

static void candidate_free(struct candidate *candidate)
{
    list_remove(&candidate->link);
    slice_free(&candidate->room_key);
    free(candidate);
}

static bool on_owner(void *context, redisReply *reply)
{
    struct candidate *candidate = context;
    struct cluster *cluster = candidate->cluster;
    const struct roster *roster = &cluster->roster;
    if (reply->type != REDIS_REPLY_NIL && store_is_refusal(&cluster->broker->store, reply))
        return false;
    struct tenure owner = tenure_read(reply->str ?: "");
    if ((owner.term == roster->own.term || roster_has_lost(roster, owner)) &&
        is_heir(roster, candidate->room_key, owner) && !room_at(cluster->broker, candidate->room_key))
        store_adopt(&cluster->broker->store, candidate->room_key);
    candidate_free(candidate);
    if (list_is_empty(&cluster->orphans.candidates))
        scan_on(cluster);
    return false;
}

static void consider(struct cluster *cluster, struct slice room_key)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct candidate *candidate = memory_zeroed(sizeof *candidate);
    *candidate = (struct candidate){ .cluster = cluster, .room_key = slice_copy(room_key) };
    list_append(&cluster->orphans.candidates, &candidate->link);
    const char *key = store_key(room_key, "owner", &arena);
    store_command(&cluster->broker->store, key, on_owner, candidate, REDIS_WORDS("GET", key));
}

static bool on_keys(void *context, redisReply *reply)
{
    struct cluster *cluster = context;
    struct orphans *orphans = &cluster->orphans;
    if (store_is_refusal(&cluster->broker->store, reply) || reply->elements != 2)
        return false;
    snprintf(orphans->cursor, sizeof orphans->cursor, "%.*s", SLICE_ARGS(reply_text(reply->element[0])));
    for (size_t index = 0; index < reply->element[1]->elements; index++) {
        struct slice key = store_room_of_journal(reply_text(reply->element[1]->element[index]));
        if (key.data && !room_at(cluster->broker, key))
            consider(cluster, key);
    }
    if (list_is_empty(&orphans->candidates))
        scan_on(cluster);
    return false;
}

void orphans_search(struct cluster *cluster)
{
    struct orphans *orphans = &cluster->orphans;
    orphans->is_wanted = orphans->server || !cluster->broker->store.is_up || cluster->broker->is_stopping;
    if (orphans->is_wanted)
        return;
    strcpy(orphans->cursor, "0");
    scan_on(cluster);
}

void orphans_lose_store(struct cluster *cluster)
{
    LIST_EACH (struct candidate, candidate, &cluster->orphans.candidates, link)
        candidate_free(candidate);
    cluster->orphans.server = NULL;
}
