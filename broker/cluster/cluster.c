#include "broker/cluster/cluster.h"

#include "broker/cluster/errands.h"
#include "broker/data_directory.h"
#include "broker/harness.h"
#include "broker/sandboxes.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/log.h"

static void on_timer(uv_timer_t *timer)
{
    struct cluster *cluster = timer->data;
    roster_check_lease(cluster);
    if (!cluster->roster.is_asking)
        roster_refresh(cluster);
    trunks_tend(cluster);
    owners_review(cluster);
}

bool cluster_start(struct broker *broker, struct error *error)
{
    if (!broker->settings.redis)
        return true;
    const char *node = data_directory_node(broker->settings.data_dir, &broker->arena, error);
    if (!node)
        return false;
    struct cluster *cluster = broker->cluster = memory_zeroed(sizeof *cluster);
    cluster->broker = broker;
    cluster->roster.own.node = tenure_read(node).node;
    random_hex(cluster->roster.run, sizeof cluster->roster.run - 1);
    owners_init(&cluster->owners);
    list_init(&cluster->orphans.candidates);
    list_init(&cluster->abroad.queued);
    list_init(&cluster->stalled_peers);
    cluster->timer = timer_new(&broker->loop, cluster);
    uint64_t period_ms = broker->settings.lease.value / RENEWALS_PER_LEASE;
    uv_timer_start(cluster->timer, on_timer, period_ms, period_ms);
    return trunks_start(cluster, error);
}

void cluster_leave(struct cluster *cluster)
{
    roster_leave(cluster);
    cluster->roster.has_lapsed = true;
    store_close(&cluster->broker->store, "the broker is stopping");
    cluster_lose_store(cluster);
    trunks_stop(cluster);
    owners_settle(cluster);
}

void cluster_stop(struct broker *broker)
{
    struct cluster *cluster = broker->cluster;
    if (!cluster)
        return;
    handle_free(cluster->timer);
    owners_fini(&cluster->owners);
    buffer_fini(&cluster->roster.brokers);
    buffer_fini(&cluster->diversion.room_key);
    buffer_fini(&cluster->diversion.standing);
    free(cluster);
    broker->cluster = NULL;
}

void cluster_settle(struct cluster *cluster)
{
    roster_check_lease(cluster);
    trunks_settle(cluster);
    owners_settle(cluster);
    errands_send_jobs(cluster);
}

bool cluster_has_work(const struct cluster *cluster)
{
    return !list_is_empty(&cluster->owners.due) || trunks_have_work(cluster) || errands_have_jobs(cluster);
}

bool cluster_has_loaded(const struct cluster *cluster)
{
    return cluster->orphans.has_searched && !cluster->broker->store.loader_count;
}

static void emit_node(struct buffer *out, const char *key, uint64_t node)
{
    emit_key(out, key);
    buffer_format(out, "\"" NODE_FORMAT "\"", node);
}

void cluster_emit_nodes(const struct cluster *cluster, struct buffer *out)
{
    if (!cluster)
        return;
    emit_node(out, "node", cluster->roster.own.node);
    emit_open(out, "nodes", '[');
    for (size_t index = 0; index < roster_count(&cluster->roster); index++)
        emit_node(out, NULL, roster_at(&cluster->roster, index)->tenure.node);
    emit_close(out, ']');
}

void cluster_emit_status(const struct cluster *cluster, struct buffer *out)
{
    emit_node(out, "node", cluster->roster.own.node);
    emit_open(out, "brokers", '[');
    for (size_t index = 0; index < roster_count(&cluster->roster); index++) {
        const struct colleague *broker = roster_at(&cluster->roster, index);
        const struct trunk *trunk = trunk_to(cluster, broker->tenure.node);
        emit_open(out, NULL, '{');
        emit_node(out, "node", broker->tenure.node);
        emit_text(out, "link", broker->address);
        emit_boolean(out, "reachable", !cluster_is_abroad(cluster, broker->tenure.node) || (trunk && trunk->was_ready));
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

void cluster_use_store(struct cluster *cluster)
{
    orphans_search(cluster);
    sandboxes_watch_soon(cluster->broker);
}

void cluster_lose_store(struct cluster *cluster)
{
    cluster->roster.is_connected = cluster->roster.is_asking = false;
    owners_lose_store(cluster);
    orphans_lose_store(cluster);
    errands_drop_jobs(cluster);
}

void cluster_follow_roster(struct cluster *cluster)
{
    size_t count = roster_count(&cluster->roster);
    if (count > 1 || cluster->broker->is_serving)
        log_info("the roster has %zu broker%s; this is node " NODE_FORMAT, count, count == 1 ? "" : "s",
                 cluster->roster.own.node);
    trunks_tend(cluster);
    owners_review(cluster);
    orphans_search(cluster);
    harness_reconcile(cluster->broker);
}

void cluster_use_trunk(struct cluster *cluster)
{
    owners_review(cluster);
    sandboxes_watch_soon(cluster->broker);
}

/* Where there are other brokers, clients are sent to look for one. A broker on its own keeps them, as in any outage. */
void cluster_lapse(struct cluster *cluster)
{
    bool has_others = roster_count(&cluster->roster) > 1;
    TABLE_EACH (struct room, room, &cluster->broker->rooms)
        room_withhold(room, has_others);
    trunks_fail_all(cluster, "this broker has lost its lease");
}

void cluster_expel(struct cluster *cluster)
{
    log_error("this broker was struck off the roster, and its sessions have passed to others; it joins anew");
    TABLE_EACH (struct room, room, &cluster->broker->rooms)
        room_free(room, CLOSE_TRY_LATER, "the session has moved to another broker");
    trunks_fail_all(cluster, "this broker has lost its lease");
}
