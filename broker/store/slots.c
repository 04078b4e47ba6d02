/* Redis Cluster: which master has which keys, and following those that move. */
#include <stdio.h>

#include "broker/store/servers.h"

enum {
    POSTPONE_MS = 10,
};

struct postponed {
    struct link link;
    struct server *server; /* Which had the slot, so it knows where the keys are by now. */
    struct slice command;
    struct expectation expected;
};

/* CRC-16/XMODEM. */
static unsigned checksum(struct slice bytes)
{
    unsigned sum = 0;
    for (size_t index = 0; index < bytes.size; index++) {
        sum ^= (unsigned)(unsigned char)bytes.data[index] << 8;
        for (int bit = 0; bit < 8; bit++)
            sum = (sum << 1 ^ (sum & 0x8000 ? 0x1021 : 0)) & 0xffff;
    }
    return sum;
}

unsigned slot_of(struct slice key)
{
    struct slice rest = key;
    slice_split(&rest, '{');
    struct slice tag = slice_split(&rest, '}');
    return checksum(rest.data && tag.size ? tag : key) % SLOT_COUNT;
}

/* A node that does not know its own address leaves the host out. */
static struct server *reach(const struct server *teller, struct slice host, unsigned long port)
{
    struct host_and_port name = teller->name;
    if (host.size)
        snprintf(name.host, sizeof name.host, "%.*s", SLICE_ARGS(host));
    snprintf(name.port, sizeof name.port, "%hu", (unsigned short)port);
    return server_reach(teller->servers, &name);
}

/* [FIRST, LAST, [HOST, PORT, ...], REPLICAS...] */
static bool take_range(struct server *teller, const redisReply *range)
{
    if (range->elements < 3 || range->element[2]->elements < 2)
        return true;
    redisReply *const *node = range->element[2]->element;
    struct server *master = reach(teller, reply_text(node[0]), (unsigned long)node[1]->integer);
    if (!master)
        return false;
    master->has_slots = true;
    master->redis.on_redirect = slots_redirect;
    teller->servers->main = master;
    for (size_t slot = (size_t)range->element[0]->integer;
         slot <= (size_t)range->element[1]->integer && slot < SLOT_COUNT; slot++)
        teller->servers->slots[slot] = master;
    return true;
}

static bool take_ranges(struct server *teller, const redisReply *ranges)
{
    struct servers *servers = teller->servers;
    servers->slots = memory_zeroed(SLOT_COUNT * sizeof(struct server *));
    for (size_t index = 0; index < ranges->elements; index++)
        if (!take_range(teller, ranges->element[index]))
            return false;
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if (!servers->slots[slot]) {
            servers_fail(servers, "some slots of the Redis Cluster have no master");
            return false;
        }
    if (!teller->has_slots)
        redis_close(&teller->redis);
    return true;
}

/* A server that is no cluster refuses the question. Any other trouble shows again at the next command. */
static bool on_slots(void *context, redisReply *reply)
{
    struct server *teller = context;
    teller->redis.replicas = teller->servers->replicas;
    if (reply->type != REDIS_REPLY_ARRAY || take_ranges(teller, reply))
        teller->servers->on_open(teller->servers);
    return false;
}

void slots_ask(struct servers *servers)
{
    /* It may be a replica, which cannot wait for others. */
    servers->main->redis.replicas = 0;
    redis_command(&servers->main->redis, on_slots, servers->main, REDIS_WORDS("CLUSTER", "SLOTS"));
}

static void postponed_free(struct postponed *postponed)
{
    list_remove(&postponed->link);
    slice_free(&postponed->command);
    free(postponed);
}

static void resend_postponed(uv_timer_t *timer)
{
    struct servers *servers = timer->data;
    LIST_EACH (struct postponed, postponed, &servers->postponed, link) {
        redis_resend(&postponed->server->redis, postponed->command, postponed->expected);
        postponed_free(postponed);
    }
}

static void postpone(struct server *server, struct slice command, struct expectation expected)
{
    struct servers *servers = server->servers;
    struct postponed *postponed = memory_zeroed(sizeof *postponed);
    *postponed = (struct postponed){ .server = server, .command = slice_copy(command), .expected = expected };
    if (list_is_empty(&servers->postponed))
        uv_timer_start(servers->postponed_timer, resend_postponed, POSTPONE_MS, 0);
    list_append(&servers->postponed, &postponed->link);
}

/* `rest` is "SLOT HOST:PORT". A slot that has moved stays there; one that is moving lends this command's keys. */
static void follow(struct server *teller, bool has_moved, struct slice rest, struct slice command,
                   struct expectation expected)
{
    size_t slot = strtoul(slice_split(&rest, ' ').data, NULL, 10) % SLOT_COUNT;
    const char *colon = rest.data ? strrchr(rest.data, ':') : NULL;
    if (!colon) {
        servers_fail(teller->servers, "a redirection names no server");
        return;
    }
    struct server *server = reach(teller, slice_head(rest, (size_t)(colon - rest.data)), strtoul(colon + 1, NULL, 10));
    if (!server)
        return;
    server->has_slots = true;
    if (has_moved)
        teller->servers->slots[slot] = server;
    else
        redis_command(&server->redis, NULL, NULL, REDIS_WORDS("ASKING"));
    redis_resend(&server->redis, command, expected);
}

bool slots_redirect(struct redis *redis, const char *refusal, struct slice command, struct expectation expected)
{
    struct server *server = CONTAINER_OF(redis, struct server, redis);
    struct slice rest = slice_of(refusal), word = slice_split(&rest, ' ');
    uint64_t now_ms = uv_now(redis->loop);
    expected.redirected_ms = expected.redirected_ms ?: now_ms;
    if (!rest.data || !slice_lists(SLICE("MOVED ASK TRYAGAIN"), ' ', word) ||
        now_ms - expected.redirected_ms > redis->timeout_ms)
        return false;
    if (slice_is(word, "TRYAGAIN"))
        postpone(server, command, expected);
    else
        follow(server, slice_is(word, "MOVED"), rest, command, expected);
    return true;
}

void slots_forget(struct servers *servers)
{
    LIST_EACH (struct postponed, postponed, &servers->postponed, link)
        postponed_free(postponed);
    LIST_EACH (struct server, server, &servers->known, link) {
        server->has_slots = false;
        server->redis.replicas = servers->replicas;
    }
    free(servers->slots);
    servers->slots = NULL;
}
