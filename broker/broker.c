#include "broker/broker.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "broker/actor_threads.h"
#include "broker/actors.h"
#include "broker/call.h"
#include "broker/cluster/cluster.h"
#include "broker/data_directory.h"
#include "broker/delivery.h"
#include "broker/doors/listeners.h"
#include "broker/doors/nng.h"
#include "broker/nodes/nodes.h"
#include "broker/tenants/accounts.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/log.h"

enum {
    SWEEP_MS = 200,
    WRITE_AT_ONCE_BYTES = 64 * 1024,
    CATCH_UP_BYTES = 24 * 1024, /* Of records: less is not worth a round of its own. */
    TRIM_AFTER_MS = 2000,
    FIRST_CLIENT_PATIENCE_MS = 10000,
};

uint64_t broker_now_ms(struct broker *broker)
{
    if (broker->wall_read_at_ms != uv_now(&broker->loop)) {
        broker->wall_read_at_ms = uv_now(&broker->loop);
        broker->wall_ms = clock_wall_ms();
    }
    return broker->wall_ms;
}

void broker_settle(struct broker *broker)
{
    for (;;) {
        struct parked *parked = LIST_FIRST_OF(&broker->ready_calls, struct parked, waiting);
        struct seat *seat = LIST_FIRST_OF(&broker->touched_seats, struct seat, touched);
        if (seat)
            delivery_serve(seat);
        else if (parked)
            parked_resume(parked);
        else
            return;
    }
}

void broker_catch_up(struct broker *broker, const void *reader)
{
    struct store *store = &broker->store;
    /* Only between two sockets: splitting what one sent together would split its replies, and so its next requests. */
    bool is_between = broker->last_reader != (uintptr_t)reader;
    broker->last_reader = (uintptr_t)reader;
    /* Much mail for one reader goes out while it is still in the cache. */
    struct peer *latest = is_between ? LIST_FIRST_OF(&broker->flushing_peers, struct peer, flushing) : NULL;
    if (latest && latest->door->write_released && outbox_size(&latest->outbox) >= WRITE_AT_ONCE_BYTES)
        latest->door->write_released(latest);
    if (!is_between || !store->waits || !store->is_up || store->unsent_bytes < CATCH_UP_BYTES)
        return;
    if (store->replies_owed)
        servers_receive(&store->servers);
    journal_commit(store);
    LIST_EACH (struct peer, peer, &broker->flushing_peers, flushing)
        if (peer->door->write_released)
            peer->door->write_released(peer);
}

static bool has_work(const struct broker *broker)
{
    return !list_is_empty(&broker->ready_calls) || !list_is_empty(&broker->touched_seats) ||
           !list_is_empty(&broker->touched_rooms) || !list_is_empty(&broker->flushing_peers);
}

static void begin_serving(struct broker *broker)
{
    if (!broker->store.was_up || !actor_threads_are_attached(broker) ||
        (broker->cluster && !cluster_has_loaded(broker->cluster)))
        return;
    broker->is_serving = true;
    broker->started_ms = uv_now(&broker->loop);
    listeners_accept(broker->listeners);
    broker->on_ready(broker);
}

/* The end of a turn: all that it changed goes to Redis in one write, and each connection gets one write too. */
static void on_turn(uv_prepare_t *turn)
{
    struct broker *broker = turn->data;
    bool has_worked = has_work(broker);
    if (has_worked)
        broker->worked_ms = uv_now(&broker->loop);
    do {
        if (broker->cluster)
            cluster_settle(broker->cluster);
        LIST_EACH (struct room, room, &broker->touched_rooms, touched)
            room_settle(room);
        broker_settle(broker);
        journal_commit(&broker->store);
        peers_flush(broker);
        /* Writing out is what completes a delivery under protocol 1. */
        journal_commit(&broker->store);
        servers_flush(&broker->store.servers);
        if (broker->cluster)
            trunks_flush(broker->cluster);
    } while (has_work(broker) || (broker->cluster && cluster_has_work(broker->cluster)));
    busy_poll_update(&broker->busy_poll, has_worked && !broker->settings.no_busy_poll);
    if (!broker->is_serving && !broker->is_stopping)
        begin_serving(broker);
    if (broker->is_stopping && (!broker->store.is_up || journal_is_settled(&broker->store)))
        uv_stop(&broker->loop);
    else
        listeners_begin_turn(broker->listeners);
}

static bool is_idle(const struct broker *broker)
{
    if (broker->connection_count ||
        (!broker->had_client && uv_now(&broker->loop) - broker->started_ms < FIRST_CLIENT_PATIENCE_MS))
        return false;
    TABLE_EACH (struct room, room, &broker->rooms)
        if (room->session->live_sandboxes)
            return false;
    return true;
}

/* Gives freed memory back to the system, once after each burst of work. */
static void trim_when_quiet(struct broker *broker)
{
    uint64_t quiet_ms = uv_now(&broker->loop) - broker->worked_ms;
    if (broker->worked_ms && quiet_ms >= TRIM_AFTER_MS) {
        malloc_trim(0);
        broker->worked_ms = 0;
    }
}

static void on_sweep(uv_timer_t *timer)
{
    struct broker *broker = timer->data;
    peers_sweep(broker);
    if (!broker->is_serving || broker->is_stopping)
        return;
    listeners_accept(broker->listeners);
    accounts_sweep(broker);
    if (store_is_writable(&broker->store)) {
        nodes_tend(broker);
        rooms_sweep(broker);
    }
    trim_when_quiet(broker);
    if (broker->settings.until_idle && is_idle(broker))
        broker->is_stopping = true;
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct broker *broker = handle->data;
    log_info("stopping; sandboxes keep running");
    broker->is_stopping = true;
}

void broker_store_up(struct broker *broker)
{
    TABLE_EACH (struct room, room, &broker->rooms)
        room_resume(room);
    actors_store_up(broker);
    if (broker->cluster)
        cluster_use_store(broker->cluster);
    accounts_refresh(broker);
    peers_release(broker);
}

void broker_store_down(struct broker *broker)
{
    if (!broker->store.waits)
        return;
    /* What an actor was told may not have been stored. It attaches again once the store is back, and reconciles. */
    actors_detach_all(broker);
    peers_fail_held(broker);
}

void broker_abort(struct broker *broker, const struct error *error)
{
    broker->failure = *error;
    broker->is_stopping = true;
}

static void prepare_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        /* libwebsockets keeps a table with a row for every possible descriptor. */
        files.rlim_cur = lesser(files.rlim_max, 1 << 17);
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    /* Output buffers come and go every turn, and must not each be mapped and unmapped. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_ARENA_MAX, 2);
    uint64_t seed[2];
    if (random_fill(seed, sizeof seed))
        table_seed(seed);
}

static void init(struct broker *broker)
{
    struct link *lists[] = { &broker->ready_calls,   &broker->touched_seats,   &broker->touched_rooms,
                             &broker->holding_peers, &broker->throttled_peers, &broker->flushing_peers,
                             &broker->timed_peers,   &broker->swept_rooms };
    for (size_t index = 0; index < COUNT_OF(lists); index++)
        list_init(lists[index]);
    table_init(&broker->rooms);
    table_init(&broker->actors);
    table_init(&broker->jobs);
    table_init(&broker->named_jobs);
    uv_loop_init(&broker->loop);
    accounts_start(broker);
    uv_prepare_init(&broker->loop, &broker->turn);
    uv_timer_init(&broker->loop, &broker->sweep);
    busy_poll_init(&broker->busy_poll, &broker->loop);
    broker->turn.data = broker->sweep.data = broker;
    uv_prepare_start(&broker->turn, on_turn);
    uv_timer_start(&broker->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
    const int numbers[] = { SIGINT, SIGTERM };
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        uv_signal_init(&broker->loop, &broker->signals[index]);
        broker->signals[index].data = broker;
        uv_signal_start(&broker->signals[index], on_signal, numbers[index]);
    }
}

static bool start(struct broker *broker, struct error *error)
{
    struct settings *settings = &broker->settings;
    struct arena *arena = &broker->arena;
    settings->data_dir = data_directory_claim(data_directory_locate(settings->data_dir, arena), arena, error);
    const char *master_key =
        settings->data_dir ? data_directory_master_key(settings->data_dir, true, arena, error) : NULL;
    const char *api_key = master_key ? data_directory_api_key(settings->data_dir, true, arena, error) : NULL;
    const char *content = settings->content_dir ?: settings->redis ? settings->data_dir : NULL;
    return api_key && data_directory_link_content(settings->data_dir, content, arena, error) &&
           keyring_init(&broker->keyring, master_key, api_key, error) && listeners_start(broker, error) &&
           cluster_start(broker, error) && nodes_start(broker) && store_start(&broker->store, broker, error) &&
           nng_door_start(broker, error) && actor_threads_start(broker, error);
}

static void stop(struct broker *broker)
{
    broker->is_stopping = true;
    uv_close((uv_handle_t *)&broker->turn, NULL);
    uv_close((uv_handle_t *)&broker->sweep, NULL);
    busy_poll_close(&broker->busy_poll);
    accounts_stop(broker);
    if (broker->cluster)
        cluster_leave(broker->cluster);
    actor_threads_stop(broker);
    listeners_stop(broker);
    nng_door_stop(broker);
    actors_detach_all(broker);
    TABLE_EACH (struct room, room, &broker->rooms)
        room_free(room, CLOSE_GOING_AWAY, "the broker is stopping");
    store_stop(&broker->store);
    cluster_stop(broker);
    for (size_t index = 0; index < COUNT_OF(broker->signals); index++)
        uv_close((uv_handle_t *)&broker->signals[index], NULL);
    uv_run(&broker->loop, UV_RUN_DEFAULT);
    listeners_free(broker);
    uv_loop_close(&broker->loop);
    nodes_free(broker);
    actors_free(broker);
    accounts_free(broker);
    table_fini(&broker->rooms);
    buffer_fini(&broker->result);
    buffer_fini(&broker->scratch);
    arena_fini(&broker->arena);
}

bool broker_run(const struct settings *settings, void (*on_ready)(const struct broker *broker), struct error *error)
{
    struct broker broker = { .settings = *settings, .counters.started_wall_ms = clock_wall_ms(), .on_ready = on_ready };
    prepare_process();
    init(&broker);
    if (start(&broker, &broker.failure)) {
        broker.failure.status = STATUS_OK;
        uv_run(&broker.loop, UV_RUN_DEFAULT);
    }
    *error = broker.failure;
    stop(&broker);
    return error->status == STATUS_OK;
}
