#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "broker/cluster/cluster.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/log.h"

enum {
    LEAVE_PATIENCE_MS = 1000,
    KEY_MARK_SIZE = 4,
};

static const char roster_key[] = KEY_PREFIX "brokers";

/*
 * Leases run on a clock of the roster's own, which a call moves on by a quarter of a lease at most. So neither an
 * outage of Redis nor a jump of its clock ends one, and a broker that stops a quarter early has always stopped in time.
 */
static const char script[] =
    "#!lua flags=allow-oom\n"
    "local node, term, lease = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])\n"
    "local time = redis.call('TIME')\n"
    "local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"
    "local text = redis.call('GET', KEYS[1])\n"
    "local roster = text and cjson.decode(text) or {founded = now, now = now, clock = 0, term = 0, brokers = {}}\n"
    "local function change(name, broker)\n"
    "  roster.brokers[name], roster.term = broker, math.max(roster.term + 1, now)\n"
    "  return roster.term\n"
    "end\n"
    "roster.clock = roster.clock + math.max(0, math.min(now - roster.now, math.floor(lease / 4)))\n"
    "roster.now = now\n"
    "if term == 0 then\n"
    "  term = change(node, {run = ARGV[4], address = ARGV[5], key = ARGV[6]})\n"
    "  roster.brokers[node].term = term\n"
    "end\n"
    "for name, broker in pairs(roster.brokers) do\n"
    "  if name == node and broker.term == term then broker.ends = roster.clock + lease end\n"
    "  if broker.ends <= roster.clock then change(name, nil) end\n"
    "end\n"
    "text = cjson.encode(roster)\n"
    "redis.call('SET', KEYS[1], text)\n"
    "return text";

/* Unlike the loop's clock, this is read afresh, and runs on while the machine is suspended. */
static uint64_t elapsed_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct tenure tenure_read(const char *text)
{
    char *rest;
    uint64_t node = strtoull(text, &rest, 16);
    return (struct tenure){ node, strtoull(rest, NULL, 10) };
}

void tenure_write(struct tenure tenure, char text[TENURE_SIZE])
{
    snprintf(text, TENURE_SIZE, NODE_FORMAT " %" PRIu64, tenure.node, tenure.term);
}

const struct colleague *roster_find(const struct roster *roster, uint64_t node)
{
    for (size_t index = 0; index < roster_count(roster); index++)
        if (roster_at(roster, index)->tenure.node == node)
            return roster_at(roster, index);
    return NULL;
}

bool roster_has(const struct roster *roster, struct tenure tenure)
{
    const struct colleague *broker = roster_find(roster, tenure.node);
    return broker && broker->tenure.term == tenure.term;
}

bool roster_has_lost(const struct roster *roster, struct tenure tenure)
{
    return tenure.term <= roster->term && !roster_has(roster, tenure);
}

static int compare_nodes(const void *left, const void *right)
{
    uint64_t first = ((const struct colleague *)left)->tenure.node;
    uint64_t second = ((const struct colleague *)right)->tenure.node;
    return (first > second) - (first < second);
}

static void take_brokers(struct roster *roster, struct json brokers)
{
    ARENA_AUTO struct arena arena = { 0 };
    roster->brokers.size = 0;
    SCAN_EACH (entry, brokers) {
        struct colleague broker = { { tenure_read(scan_text(entry.key, &arena)).node,
                                      scan_number(scan_get(entry.value, "term")) } };
        snprintf(broker.address, sizeof broker.address, "%s", scan_text(scan_get(entry.value, "address"), &arena));
        BUFFER_PUSH(&roster->brokers, broker);
    }
    qsort(roster->brokers.data, roster_count(roster), sizeof(struct colleague), compare_nodes);
}

/* Tells API keys apart, and without the master key gives nothing away. */
static struct token key_mark(const struct cluster *cluster)
{
    struct token mark;
    hex_encode(cluster->broker->keyring.api_key_digest, KEY_MARK_SIZE, mark.text);
    return mark;
}

/* It is no reason to stop: the key may be being changed, one broker after another. */
static void warn_of_other_keys(const struct cluster *cluster, struct json brokers)
{
    struct token mark = key_mark(cluster);
    SCAN_EACH (entry, brokers)
        if (!scan_string_is(scan_get(entry.value, "key"), slice_of(mark.text)))
            log_warning("node %.*s has another API key, so its sessions refuse this one: give every broker the same "
                        "SHOAL_API_KEY",
                        SLICE_ARGS(entry.key.text));
}

static void take_view(struct cluster *cluster, struct json view, uint64_t own_term)
{
    struct roster *roster = &cluster->roster;
    uint64_t term = scan_number(scan_get(view, "term"));
    bool has_changed = term != roster->term;
    roster->own.term = own_term;
    tenure_write(roster->own, roster->name);
    roster->term = term;
    roster->founded_ms = scan_number(scan_get(view, "founded"));
    roster->redis_ms = scan_number(scan_get(view, "now"));
    roster->safe_until_ms = roster->asked_ms + cluster->broker->settings.lease.value * 3 / 4;
    take_brokers(roster, scan_get(view, "brokers"));
    if (!has_changed)
        return;
    warn_of_other_keys(cluster, scan_get(view, "brokers"));
    cluster_follow_roster(cluster);
}

/* Redis has struck this broker out, or has forgotten it. Either way it joins anew. */
static void start_over(struct cluster *cluster, struct json view, uint64_t successor_term)
{
    struct roster *roster = &cluster->roster;
    struct store *store = &cluster->broker->store;
    if (successor_term > roster->own.term) {
        struct error error;
        error_set(&error, STATUS_FAILED,
                  "another broker has joined as node " NODE_FORMAT
                  ": if its data directory is a copy, delete its file `node`",
                  roster->own.node);
        store_give_up(store, &error);
        return;
    }
    bool was_struck_out = scan_number(scan_get(view, "founded")) == roster->founded_ms &&
                          scan_number(scan_get(view, "term")) > roster->own.term;
    roster->own.term = 0;
    servers_fail(&store->servers, "this broker is no longer on the roster");
    if (was_struck_out)
        cluster_expel(cluster);
}

static bool on_view(void *context, redisReply *reply)
{
    struct cluster *cluster = context;
    struct roster *roster = &cluster->roster;
    ARENA_AUTO struct arena arena = { 0 };
    struct json view;
    roster->is_asking = false;
    if (store_is_refusal(&cluster->broker->store, reply))
        return false;
    scan_document(reply_text(reply), &view);
    struct json own = scan_get(scan_get(view, "brokers"), arena_format(&arena, NODE_FORMAT, roster->own.node));
    uint64_t term = scan_number(scan_get(own, "term"));
    bool is_this_run = scan_string_is(scan_get(own, "run"), slice_of(roster->run));
    if (!is_this_run || (roster->own.term && term != roster->own.term)) {
        start_over(cluster, view, is_this_run ? 0 : term);
        return false;
    }
    take_view(cluster, view, term);
    if (!roster->is_connected) {
        roster->is_connected = true;
        roster->has_lapsed = false;
        store_recover(&cluster->broker->store);
    }
    if (roster->wants_more)
        roster_refresh(cluster);
    return false;
}

static void ask(struct cluster *cluster, uint64_t lease_ms, redis_callback *callback)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct roster *roster = &cluster->roster;
    roster->asked_ms = elapsed_ms();
    store_command(&cluster->broker->store, roster_key, callback, cluster,
                  REDIS_WORDS("EVAL", script, "1", roster_key, arena_format(&arena, NODE_FORMAT, roster->own.node),
                              arena_format(&arena, "%" PRIu64, roster->own.term),
                              arena_format(&arena, "%" PRIu64, lease_ms), roster->run, trunks_address(cluster, &arena),
                              key_mark(cluster).text));
}

void roster_renew(struct cluster *cluster)
{
    struct roster *roster = &cluster->roster;
    roster->wants_more = roster->is_asking;
    if (!roster->is_asking)
        ask(cluster, cluster->broker->settings.lease.value, on_view);
    roster->is_asking = true;
}

void roster_refresh(struct cluster *cluster)
{
    if (cluster->roster.is_connected && cluster->broker->store.servers.main)
        roster_renew(cluster);
}

void roster_check_lease(struct cluster *cluster)
{
    struct roster *roster = &cluster->roster;
    /* Without durability, a broker that was alone carries on from memory. */
    if (!roster->term || roster->has_lapsed || elapsed_ms() < roster->safe_until_ms ||
        (!cluster->broker->store.waits && roster_count(roster) == 1))
        return;
    roster->has_lapsed = true;
    log_error("this broker's lease was not renewed in time, so it serves no session until it is");
    if (roster->is_connected)
        servers_fail(&cluster->broker->store.servers, "the lease was not renewed in time");
    cluster_lapse(cluster);
}

static bool on_left(void *context, redisReply *reply)
{
    ((struct cluster *)context)->roster.own.term = 0;
    return false;
}

void roster_leave(struct cluster *cluster)
{
    struct servers *servers = &cluster->broker->store.servers;
    if (!cluster->roster.is_connected || !servers->main)
        return;
    ask(cluster, 0, on_left);
    for (uint64_t until_ms = clock_steady_ms() + LEAVE_PATIENCE_MS;
         cluster->roster.own.term && servers->main && clock_left_ms(until_ms);) {
        poll(&(struct pollfd){ servers_for(servers, slice_of(roster_key))->socket, POLLIN, 0 }, 1, 1);
        servers_flush(servers);
        servers_receive(servers);
    }
}
