/* The connection's life: reaching Redis, judging it, losing it and trying again. */
#include "broker/store/store.h"

#include <stdio.h>

#include "broker/cluster/cluster.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/log.h"

#define ABSENT_KEY KEY_PREFIX "absent"

enum {
    RETRY_FIRST_MS = 2,
    RETRY_MAX_MS = 500,
    FULL_PROBE_MS = 250,
    HEADROOM_BYTES = 512 * 1024,
    START_PATIENCE_MS = 15000,
    START_PATIENCE_REMOTE_MS = 3000,
};

void store_describe_failure(const struct store *store, struct error *error)
{
    error_set(error, STATUS_STORE_UNAVAILABLE, "the store is unavailable: Redis: %s", store->cause);
}

bool store_check_writable(const struct store *store, struct error *error)
{
    if (!store_is_writable(store))
        store_describe_failure(store, error);
    return store_is_writable(store);
}

bool store_check_growable(const struct store *store, struct error *error)
{
    if (store->is_full)
        store_describe_failure(store, error);
    return !store->is_full && store_check_writable(store, error);
}

const char *store_key(struct slice room_key, const char *part, struct arena *arena)
{
    return arena_format(arena, "shoal:%.*s:%s", SLICE_ARGS(room_key), part);
}

void store_command(struct store *store, const char *key, redis_callback *callback, void *context,
                   const char *const *words)
{
    redis_command(servers_for(&store->servers, slice_of(key)), callback, context, words);
}

bool store_is_refusal(struct store *store, const redisReply *reply)
{
    bool refused = reply->type == REDIS_REPLY_ERROR || reply->type == REDIS_REPLY_NIL;
    if (refused)
        servers_fail(&store->servers, reply->str ?: "a session's journal has been removed or taken over");
    return refused;
}

static bool on_write_tried(void *context, redisReply *reply)
{
    struct store *store = context;
    /* Where nobody waits for the store, nothing could hold back what is written, so full counts as down. */
    store->is_full = store->waits && reply_is_out_of_memory(reply);
    if (store->is_full)
        snprintf(store->cause, sizeof store->cause, "%s", reply->str);
    bool is_answer = store->is_full || reply->type != REDIS_REPLY_ERROR || !store_is_refusal(store, reply);
    if (is_answer && store->is_up)
        store_become_ready(store);
    return false;
}

/* Changes nothing, but Redis counts the request against its memory: a store that is all but full counts as full. */
static void probe_for_room(uv_timer_t *timer)
{
    struct store *store = timer->data;
    char *padding = memory_zeroed(HEADROOM_BYTES);
    struct redis *redis = servers_for(&store->servers, SLICE(ABSENT_KEY));
    redis_begin(redis, 4, on_write_tried, store);
    redis_add(redis, "SET");
    redis_add(redis, ABSENT_KEY);
    redis_add_parts(redis, (struct slice){ padding, HEADROOM_BYTES }, NO_SLICE);
    redis_add(redis, "XX");
    free(padding);
}

void store_close(struct store *store, const char *cause)
{
    if (!store->broker)
        return;
    snprintf(store->cause, sizeof store->cause, "%s", cause);
    recovery_cancel(store);
    uv_timer_stop(store->retry_timer);
    servers_close(&store->servers);
    store->is_up = false;
}

void store_give_up(struct store *store, struct error *error)
{
    store_close(store, error->text);
    broker_abort(store->broker, error);
}

void store_become_ready(struct store *store)
{
    if (store->is_full)
        uv_timer_start(store->retry_timer, probe_for_room, FULL_PROBE_MS, 0);
    if (store->is_full && store->is_up)
        return;
    if (store->is_full)
        log_error("Redis is full: sessions can be read, drained and closed, and take nothing new");
    else if (store->was_up)
        log_info("the store is back");
    store->is_up = store->was_up = true;
    store->retry_delay_ms = RETRY_FIRST_MS;
    broker_store_up(store->broker);
}

static void warn(struct store *store, const char *text)
{
    log_warning("%s", text);
    emit_text(&store->warnings, NULL, text);
}

static struct slice setting(const redisReply *reply, const char *name)
{
    return reply_text(reply_get(reply, name));
}

static bool on_configuration(void *context, redisReply *reply)
{
    struct store *store = context;
    store->warnings.size = 0;
    if (!setting(reply, "appendonly").size) {
        warn(store, "Redis does not show its settings (CONFIG GET), so what it can lose is unknown: it needs "
                    "appendonly yes and maxmemory-policy noeviction");
        return false;
    }
    if (slice_is(setting(reply, "appendonly"), "no"))
        warn(store, "Redis has no append log (appendonly no): if it stops together with the broker, every message "
                    "confirmed since its last save can be lost");
    else if (store->broker->settings.durability == DURABILITY_ALWAYS &&
             !slice_is(setting(reply, "appendfsync"), "always"))
        warn(store, "Redis does not flush before it answers (appendfsync is not always): in a crash, the last second "
                    "or more of confirmed messages can be lost");
    if (slice_starts_with(setting(reply, "maxmemory-policy"), SLICE("allkeys")))
        warn(store,
             "Redis evicts keys when it is full (maxmemory-policy is not noeviction): whole sessions can be lost");
    return false;
}

static bool on_fingerprint(void *context, redisReply *reply)
{
    struct store *store = context;
    struct error error;
    if (reply->type != REDIS_REPLY_STRING) {
        servers_fail(&store->servers, reply->str ?: "it is too full to take a first key");
    } else if (!slice_is(reply_text(reply), keyring_fingerprint(&store->broker->keyring).text)) {
        error_set(&error, STATUS_FAILED,
                  "%s holds the sessions of a broker with another master key: use that broker's data directory or "
                  "SHOAL_MASTER_KEY, or another Redis database",
                  store->servers.url.description);
        store_give_up(store, &error);
    } else {
        if (!store->was_up && !store->private.directory)
            store_command(store, MASTER_KEY, on_configuration, store, REDIS_WORDS("CONFIG", "GET", "*"));
        if (store->broker->cluster)
            roster_renew(store->broker->cluster);
        else
            store_recover(store);
    }
    return false;
}

static void connect_to_redis(uv_timer_t *timer);

static bool is_hopeless(struct store *store, const char *cause)
{
    /* A long append log takes its time to load, and that is progress. */
    if (strncmp(cause, "LOADING", 7) == 0)
        store->started_ms = uv_now(store->servers.loop);
    uint64_t patience_ms =
        store->private.directory ? START_PATIENCE_MS : START_PATIENCE_REMOTE_MS * store->servers.host_count;
    return !store->was_up && uv_now(store->servers.loop) - store->started_ms > patience_ms;
}

static void on_failure(struct servers *servers, const char *cause)
{
    struct store *store = CONTAINER_OF(servers, struct store, servers);
    snprintf(store->cause, sizeof store->cause, "%s", cause);
    recovery_cancel(store);
    if (store->broker->cluster)
        cluster_lose_store(store->broker->cluster);
    if (store->is_up) {
        log_error("the store is unavailable: Redis: %s", cause);
        store->is_up = false;
        store->failure_count++;
        journal_abandon_rounds(store);
        broker_store_down(store->broker);
    }
    if (is_hopeless(store, cause)) {
        struct error error;
        error_set(&error, STATUS_FAILED, "cannot use Redis at %s: %s", store->servers.url.description, cause);
        store_give_up(store, &error);
        return;
    }
    uv_timer_start(store->retry_timer, connect_to_redis, store->retry_delay_ms, 0);
    store->retry_delay_ms = lesser(store->retry_delay_ms * 5 / 4 + 1, RETRY_MAX_MS);
}

static void on_open(struct servers *servers)
{
    struct store *store = CONTAINER_OF(servers, struct store, servers);
    store_command(store, MASTER_KEY, on_write_tried, store,
                  REDIS_WORDS("SETNX", MASTER_KEY, keyring_fingerprint(&store->broker->keyring).text));
    probe_for_room(store->retry_timer);
    store_command(store, MASTER_KEY, on_fingerprint, store, REDIS_WORDS("GET", MASTER_KEY));
}

static void connect_to_redis(uv_timer_t *timer)
{
    struct store *store = timer->data;
    struct error error;
    if (!store->private.directory || private_redis_ensure(&store->private, &error))
        servers_open(&store->servers);
    else if (!store->was_up && error.status != STATUS_UNAVAILABLE)
        store_give_up(store, &error);
    else
        on_failure(&store->servers, error.text);
}

bool store_start(struct store *store, struct broker *broker, struct error *error)
{
    const struct settings *settings = &broker->settings;
    *store = (struct store){
        .broker = broker,
        .servers = { .loop = &broker->loop,
                     .timeout_ms = settings->store_timeout.value,
                     .replicas = settings->wait_replicas.value,
                     .may_be_cluster = settings->redis,
                     .on_open = on_open,
                     .on_failure = on_failure },
        .waits = settings->durability != DURABILITY_OFF,
        .next_ticket = 1,
        .round_timer = timer_new(&broker->loop, store),
        .retry_timer = timer_new(&broker->loop, store),
        .started_ms = uv_now(&broker->loop),
        .retry_delay_ms = RETRY_FIRST_MS,
    };
    list_init(&store->changed);
    list_init(&store->in_round);
    list_init(&store->recovery_queue);
    list_init(&store->loaders);
    if (!settings->redis && !private_redis_init(&store->private, settings, &broker->arena, error))
        return false;
    const char *url = settings->redis ?: private_redis_url(&store->private, &broker->arena);
    if (!servers_init(&store->servers, url, &broker->arena, error))
        return false;
    uv_timer_start(store->retry_timer, connect_to_redis, 0, 0);
    return true;
}

void store_stop(struct store *store)
{
    if (!store->broker)
        return;
    recovery_cancel(store);
    servers_fini(&store->servers);
    handle_free(store->round_timer);
    handle_free(store->retry_timer);
    private_redis_stop(&store->private);
    buffer_fini(&store->warnings);
    store->is_up = false;
}
