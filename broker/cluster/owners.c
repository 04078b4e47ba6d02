#include <stdio.h>

#include "broker/cluster/cluster.h"

#define RESERVED_MS "30000"

enum {
    /* An answer that is out of date names a broker that had the session, and which passes the caller on. */
    ANSWER_KEPT_MS = 1000,
    /* Past a lease: for a dead owner to be struck out, and its session read. */
    MOVE_ALLOWANCE_MS = 5000,
};

/* ARGV has this broker, and one whose reservation may be ignored. */
static const char script[] = "#!lua flags=allow-oom\n"
                             "local owner, exists = redis.call('GET', KEYS[2]), redis.call('EXISTS', KEYS[1])\n"
                             "if exists == 0 and (not owner or owner == ARGV[1] or owner == ARGV[2]) then\n"
                             "  owner = ARGV[1]\n"
                             "  redis.call('SET', KEYS[2], owner, 'PX', " RESERVED_MS ")\n"
                             "end\n"
                             "return {owner or '', exists}";

struct sought {
    struct table_entry entry; /* Owns the room's key. */
    struct cluster *cluster;
    struct link due, seekers;
    struct tenure owner;
    uint64_t known_until_ms;
    bool is_asking;
};

void owners_init(struct owners *owners)
{
    table_init(&owners->sought);
    list_init(&owners->due);
}

static void sought_free(struct sought *sought)
{
    table_remove(&sought->cluster->owners.sought, &sought->entry);
    list_remove(&sought->due);
    slice_free(&sought->entry.key);
    free(sought);
}

void owners_fini(struct owners *owners)
{
    TABLE_EACH (struct sought, sought, &owners->sought)
        sought_free(sought);
    table_fini(&owners->sought);
}

static bool is_answered(const struct sought *sought)
{
    const struct cluster *cluster = sought->cluster;
    return uv_now(&cluster->broker->loop) < sought->known_until_ms && !roster_has_lost(&cluster->roster, sought->owner);
}

static enum place place_of(struct cluster *cluster, struct slice key, const struct sought *sought, struct trunk **trunk)
{
    const struct room *room = room_at(cluster->broker, key);
    if (room)
        return room->ledger.is_arriving ? PLACE_UNKNOWN : PLACE_HERE;
    if (!sought || !is_answered(sought))
        return PLACE_UNKNOWN;
    if (sought->owner.term == cluster->roster.own.term)
        return PLACE_HERE;
    struct trunk *way = trunk_to(cluster, sought->owner.node);
    if (trunk)
        *trunk = way;
    return way && way->was_ready && way->tenure.term == sought->owner.term ? PLACE_THERE : PLACE_UNKNOWN;
}

enum place owners_place(struct cluster *cluster, struct slice room_key, struct trunk **trunk)
{
    const struct sought *sought = table_find(&cluster->owners.sought, room_key);
    /* A call must not pass the one that was sent before it. */
    return sought && !list_is_empty(&sought->seekers) ? PLACE_UNKNOWN : place_of(cluster, room_key, sought, trunk);
}

static void make_due(struct sought *sought)
{
    list_append(&sought->cluster->owners.due, &sought->due);
}

void owners_await(struct cluster *cluster, struct slice room_key, struct seeker *seeker)
{
    struct sought *sought = table_find(&cluster->owners.sought, room_key);
    if (!sought) {
        sought = memory_zeroed(sizeof *sought);
        sought->cluster = cluster;
        list_init(&sought->seekers);
        table_insert(&cluster->owners.sought, &sought->entry, slice_copy(room_key));
    }
    seeker->deadline_ms = uv_now(&cluster->broker->loop) + cluster->broker->settings.lease.value + MOVE_ALLOWANCE_MS;
    list_append(&sought->seekers, &seeker->link);
    make_due(sought);
}

void owners_reconsider(struct cluster *cluster, struct slice room_key)
{
    struct sought *sought = table_find(&cluster->owners.sought, room_key);
    if (!sought)
        return;
    sought->known_until_ms = 0;
    make_due(sought);
}

void owners_review(struct cluster *cluster)
{
    TABLE_EACH (struct sought, sought, &cluster->owners.sought)
        if (!list_is_empty(&sought->seekers))
            make_due(sought);
        else if (!sought->is_asking && !is_answered(sought) && !link_is_listed(&sought->due))
            sought_free(sought);
}

void owners_lose_store(struct cluster *cluster)
{
    TABLE_EACH (struct sought, sought, &cluster->owners.sought) {
        sought->is_asking = false;
        sought->known_until_ms = 0;
        make_due(sought);
    }
}

/* After a refusal the question is asked again at the next review. */
static bool on_answer(void *context, redisReply *reply)
{
    struct sought *sought = context;
    struct cluster *cluster = sought->cluster;
    const struct roster *roster = &cluster->roster;
    sought->is_asking = false;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2)
        return false;
    sought->owner = tenure_read(reply->element[0]->str ?: "");
    bool is_orphan = reply->element[1]->integer &&
                     (sought->owner.term == roster->own.term || roster_has_lost(roster, sought->owner));
    sought->known_until_ms = is_orphan ? 0 : uv_now(&cluster->broker->loop) + ANSWER_KEPT_MS;
    if (is_orphan && !room_at(cluster->broker, sought->entry.key))
        store_adopt(&cluster->broker->store, sought->entry.key);
    if (sought->owner.term > roster->term)
        roster_refresh(cluster);
    make_due(sought);
    return false;
}

static void ask(struct sought *sought)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct cluster *cluster = sought->cluster;
    const char *journal = store_key(sought->entry.key, "journal", &arena);
    char gone[TENURE_SIZE] = "";
    if (roster_has_lost(&cluster->roster, sought->owner))
        tenure_write(sought->owner, gone);
    sought->is_asking = true;
    store_command(&cluster->broker->store, journal, on_answer, sought,
                  REDIS_WORDS("EVAL", script, "2", journal, store_key(sought->entry.key, "owner", &arena),
                              cluster->roster.name, gone));
}

/* A seeker that is woken may end others, or come back. */
static void wake_until(struct sought *sought, uint64_t deadline_ms, const struct error *error)
{
    struct link woken;
    list_init(&woken);
    LIST_EACH (struct seeker, seeker, &sought->seekers, link) {
        if (seeker->deadline_ms > deadline_ms)
            break;
        list_remove(&seeker->link);
        list_append(&woken, &seeker->link);
    }
    for (struct seeker *seeker; (seeker = LIST_FIRST_OF(&woken, struct seeker, link));) {
        list_remove(&seeker->link);
        seeker->wake(seeker, error);
    }
}

static void describe_delay(const struct sought *sought, struct error *error)
{
    const struct colleague *owner = roster_find(&sought->cluster->roster, sought->owner.node);
    if (owner && owner->tenure.node != sought->cluster->roster.own.node)
        error_set(error, STATUS_STORE_UNAVAILABLE, "session '%s' is with the broker at %s, which cannot be reached",
                  sought->entry.key.data, owner->address);
    else
        error_set(error, STATUS_STORE_UNAVAILABLE, "session '%s' is moving between brokers", sought->entry.key.data);
}

static void settle(struct sought *sought)
{
    struct cluster *cluster = sought->cluster;
    struct broker *broker = cluster->broker;
    struct error error;
    if (place_of(cluster, sought->entry.key, sought, NULL) != PLACE_UNKNOWN) {
        wake_until(sought, UINT64_MAX, NULL);
    } else if (!broker->store.is_up) {
        store_describe_failure(&broker->store, &error);
        wake_until(sought, UINT64_MAX, &error);
    } else {
        describe_delay(sought, &error);
        wake_until(sought, uv_now(&broker->loop), &error);
        if (!list_is_empty(&sought->seekers) && !sought->is_asking && !is_answered(sought) &&
            !room_at(broker, sought->entry.key))
            ask(sought);
    }
}

void owners_settle(struct cluster *cluster)
{
    for (struct sought *sought; (sought = LIST_FIRST_OF(&cluster->owners.due, struct sought, due));) {
        list_remove(&sought->due);
        settle(sought);
    }
}
