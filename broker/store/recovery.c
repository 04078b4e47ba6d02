/*
 * Reading back: at start, after every lost connection, and when a session comes from another broker. For each session:
 * see that no other broker owns it, ask where its stream ends, claim a new epoch, which shuts out any write still on
 * its way, and then read it if memory cannot be trusted.
 */
#include <inttypes.h>
#include <stdio.h>

#include "broker/cluster/cluster.h"
#include "broker/room.h"
#include "common/clock.h"
#include "common/log.h"

#define KEY_START "shoal:"
#define KEY_END ":journal"

enum {
    LOADERS_MAX = 128,
};

struct loader {
    struct link link;
    struct store *store;
    struct room *room;
    char owner[TENURE_SIZE]; /* As a shared Redis had it. */
    struct buffer pages;     /* Of redisReply *, which the entries borrow from. */
    struct buffer entries;   /* Of struct entry. */
};

static void start_loaders(struct store *store);

static void loader_free(struct loader *loader)
{
    for (size_t index = 0; index < BUFFER_COUNT(&loader->pages, redisReply *); index++)
        freeReplyObject(BUFFER_ITEMS(&loader->pages, redisReply *)[index]);
    buffer_fini(&loader->pages);
    buffer_fini(&loader->entries);
    list_remove(&loader->link);
    loader->store->loader_count--;
    free(loader);
}

static void finish(struct loader *loader)
{
    struct store *store = loader->store;
    loader_free(loader);
    start_loaders(store);
}

static void finish_from_memory(struct loader *loader, bool needs_rewrite)
{
    ledger_restart(loader->room, needs_rewrite);
    room_arrive(loader->room);
    /* Peers whose agents were never stored must go before they can call again. */
    broker_settle(loader->store->broker);
    finish(loader);
}

static void finish_damaged(struct loader *loader, struct error *error)
{
    error_add_context(error, "session '%s' cannot be read from Redis", loader->room->id.data);
    if (error->status == STATUS_UNSUPPORTED) {
        store_give_up(loader->store, error);
        return;
    }
    log_error("%s; its entries are left as they are", error->text);
    slice_replace(&loader->room->ledger.damage, slice_of(error->text));
    room_arrive(loader->room);
    finish(loader);
}

static void finish_taken(struct loader *loader)
{
    if (!loader->room->ledger.is_arriving)
        log_error("session '%s' has been taken over by another broker on the same Redis", loader->room->id.data);
    room_free(loader->room, CLOSE_TRY_LATER, "the session has moved to another broker");
    finish(loader);
}

static void finish_from_entries(struct loader *loader)
{
    struct room *room = loader->room;
    struct session *session = session_new(&room->broker->settings.limits);
    session->now_ms = broker_now_ms(room->broker);
    struct replay replay = { .last_seq = room->ledger.last.seq };
    struct error error;
    if (!entries_replay(BUFFER_ITEMS(&loader->entries, struct entry), BUFFER_COUNT(&loader->entries, struct entry),
                        session, &replay, &error)) {
        session_free(session);
        finish_damaged(loader, &error);
        return;
    }
    if (replay.found_gap)
        log_error("session '%s': entries are missing from its journal in Redis; its readers will be told",
                  room->id.data);
    room->ledger.last.seq = room->ledger.confirmed_seq = replay.last_seq;
    room->ledger.wants_rewrite = false;
    room_replace_session(room, session);
    finish_from_memory(loader, replay.found_gap);
}

static struct entry_id id_of(const redisReply *reply)
{
    char *rest = NULL;
    struct entry_id id = { .epoch = strtoull(reply_text(reply).data ?: "0", &rest, 10) };
    id.seq = *rest ? strtoull(rest + 1, NULL, 10) : 0;
    return id;
}

static bool add_entry(struct loader *loader, const redisReply *item, struct error *error)
{
    if (item->type != REDIS_REPLY_ARRAY || item->elements != 2)
        return fail(error, STATUS_FAILED, "Redis returned something other than a stream entry");
    struct entry entry = { .id = id_of(item->element[0]) };
    if (!entry_decode(reply_text(reply_get(item->element[1], "records")), &entry, error))
        return false;
    BUFFER_PUSH(&loader->entries, entry);
    loader->room->ledger.journal_bytes += entry_weight(&entry);
    return true;
}

static void read_page(struct loader *loader, const char *start);

static bool on_page(void *context, redisReply *reply)
{
    struct loader *loader = context;
    if (store_is_refusal(loader->store, reply))
        return false;
    BUFFER_PUSH(&loader->pages, reply);
    struct error error;
    for (size_t index = 0; index < reply->elements; index++)
        if (!add_entry(loader, reply->element[index], &error)) {
            finish_damaged(loader, &error);
            return true;
        }
    const redisReply *last = reply->elements ? reply->element[reply->elements - 1]->element[0] : NULL;
    char start[64];
    snprintf(start, sizeof start, "(%.*s", SLICE_ARGS(reply_text(last)));
    /* The claim is the stream's last entry. */
    if (last && id_of(last).epoch < loader->room->ledger.last.epoch)
        read_page(loader, start);
    else
        finish_from_entries(loader);
    return true;
}

static void read_page(struct loader *loader, const char *start)
{
    store_command(loader->store, loader->room->ledger.key.data, on_page, loader,
                  REDIS_WORDS("XRANGE", loader->room->ledger.key.data, start, "+", "COUNT", "128"));
}

static bool on_claimed(void *context, redisReply *reply)
{
    struct loader *loader = context;
    struct ledger *ledger = &loader->room->ledger;
    if (reply->type == REDIS_REPLY_NIL && loader->store->broker->cluster) {
        finish_taken(loader);
        return false;
    }
    if (store_is_refusal(loader->store, reply))
        return false;
    bool store_is_behind = ledger->last.seq < ledger->confirmed_seq;
    if (store_is_behind)
        log_warning("Redis has lost confirmed entries of session '%s'; writing it again from memory",
                    loader->room->id.data);
    if (ledger->is_stale && !store_is_behind) {
        ledger->journal_bytes = 0;
        read_page(loader, "-");
    } else {
        finish_from_memory(loader, store_is_behind);
    }
    return false;
}

static void recover_missing(struct loader *loader)
{
    struct room *room = loader->room;
    struct ledger *ledger = &room->ledger;
    if (ledger->wants_deletion || (ledger->is_stale && !ledger->confirmed_seq)) {
        room_delete(room);
        finish(loader);
        return;
    }
    if (ledger->confirmed_seq)
        log_warning("Redis has lost session '%s'; writing it again from memory", room->id.data);
    ledger->last.seq = 0;
    finish_from_memory(loader, true);
}

static bool on_stream_info(void *context, redisReply *reply)
{
    struct loader *loader = context;
    struct ledger *ledger = &loader->room->ledger;
    if (reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "no such key")) {
        recover_missing(loader);
        return false;
    }
    if (store_is_refusal(loader->store, reply))
        return false;
    struct entry_id last = id_of(reply_get(reply, "last-generated-id"));
    if (loader->store->was_up && !ledger->is_arriving && last.epoch > ledger->last.epoch) {
        finish_taken(loader);
        return false;
    }
    uint64_t epoch = greater(last.epoch + 1, cluster_epoch(loader->store->broker->cluster));
    ledger->last = (struct entry_id){ epoch, last.seq };
    journal_send_claim(loader->room, loader->owner, on_claimed, loader);
    return false;
}

static void ask_about_stream(struct loader *loader, const char *part, redis_callback *callback)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *key = store_key(loader->room->entry.key, part, &arena);
    store_command(loader->store, key, callback, loader, REDIS_WORDS("XINFO", "STREAM", key));
}

static bool on_last_streamed(void *context, redisReply *reply)
{
    struct loader *loader = context;
    /* Its consumers may trim or delete it, so this asks for the last id it ever had, and an error means none. */
    loader->room->ledger.streamed_seq = id_of(reply_get(reply, "last-generated-id")).epoch;
    ask_about_stream(loader, "journal", on_stream_info);
    return false;
}

static void ask_about_streams(struct loader *loader)
{
    if (loader->store->broker->settings.event_stream)
        ask_about_stream(loader, "events", on_last_streamed);
    else
        ask_about_stream(loader, "journal", on_stream_info);
}

static bool on_owner(void *context, redisReply *reply)
{
    struct loader *loader = context;
    const struct roster *roster = &loader->store->broker->cluster->roster;
    if (reply->type != REDIS_REPLY_NIL && store_is_refusal(loader->store, reply))
        return false;
    snprintf(loader->owner, sizeof loader->owner, "%.*s", SLICE_ARGS(reply_text(reply)));
    struct tenure owner = tenure_read(loader->owner);
    if (owner.term == roster->own.term || roster_has_lost(roster, owner))
        ask_about_streams(loader);
    else
        finish_taken(loader);
    return false;
}

static void start_loader(struct store *store, struct room *room)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct loader *loader = memory_zeroed(sizeof *loader);
    *loader = (struct loader){ .store = store, .room = room };
    list_append(&store->loaders, &loader->link);
    store->loader_count++;
    const char *key = store->broker->cluster ? store_key(room->entry.key, "owner", &arena) : NULL;
    if (key)
        store_command(store, key, on_owner, loader, REDIS_WORDS("GET", key));
    else
        ask_about_streams(loader);
}

static void start_loaders(struct store *store)
{
    LIST_EACH (struct room, room, &store->recovery_queue, ledger.recovering) {
        if (store->loader_count == LOADERS_MAX)
            return;
        list_remove(&room->ledger.recovering);
        start_loader(store, room);
    }
    if (!store->loader_count && !store->is_up)
        store_become_ready(store);
}

static void recover_rooms(struct store *store)
{
    TABLE_EACH (struct room, room, &store->broker->rooms)
        if (!room->ledger.damage.size)
            list_append(&store->recovery_queue, &room->ledger.recovering);
    start_loaders(store);
}

void store_adopt(struct store *store, struct slice room_key)
{
    struct ledger *ledger = &room_new(store->broker, room_key)->ledger;
    ledger->is_stale = ledger->is_arriving = true;
    list_append(&store->recovery_queue, &ledger->recovering);
    start_loaders(store);
}

void store_scan(struct redis *redis, const char *cursor, redis_callback *callback, void *context)
{
    static const char pattern[] = KEY_START "*:{*}" KEY_END;
    redis_command(redis, callback, context,
                  REDIS_WORDS("SCAN", cursor, "MATCH", pattern, "COUNT", "2000", "TYPE", "stream"));
}

struct slice store_room_of_journal(struct slice key)
{
    if (key.size <= strlen(KEY_START KEY_END))
        return NO_SLICE;
    struct slice room_key = slice_after(slice_head(key, key.size - strlen(KEY_END)), strlen(KEY_START)), id = room_key;
    struct tenant tenant;
    struct error ignored;
    bool is_ours = tenant_read(slice_split(&id, ':'), &tenant, &ignored) && slice_starts_with(id, SLICE("{"));
    return is_ours ? room_key : NO_SLICE;
}

static bool on_keys(void *context, redisReply *reply)
{
    struct store *store = context;
    if (store_is_refusal(store, reply) || reply->elements != 2)
        return false;
    const redisReply *keys = reply->element[1];
    for (size_t index = 0; index < keys->elements; index++) {
        struct slice key = store_room_of_journal(reply_text(keys->element[index]));
        if (key.data && !room_at(store->broker, key))
            room_new(store->broker, key)->ledger.is_stale = true;
    }
    if (slice_is(reply_text(reply->element[0]), "0"))
        recover_rooms(store);
    else
        store_scan(&store->servers.main->redis, reply->element[0]->str, on_keys, store);
    return false;
}

void store_recover(struct store *store)
{
    if (store->was_up || store->broker->cluster)
        recover_rooms(store);
    else
        store_scan(&store->servers.main->redis, "0", on_keys, store);
}

void recovery_cancel(struct store *store)
{
    LIST_EACH (struct loader, loader, &store->loaders, link)
        loader_free(loader);
    LIST_EACH (struct room, room, &store->recovery_queue, ledger.recovering)
        list_remove(&room->ledger.recovering);
}
