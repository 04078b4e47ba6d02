/* Asking a Sentinel who the master is, and asking again while it is used: a deposed one goes on taking writes. */
#include <stdio.h>

#include "broker/store/servers.h"

enum {
    WATCH_MS = 250,
};

void sentinels_on_failure(struct redis *redis, const char *cause)
{
    struct server *sentinel = CONTAINER_OF(redis, struct server, redis);
    struct servers *servers = sentinel->servers;
    char named[512];
    snprintf(named, sizeof named, "the Sentinel at %s:%s: %s", sentinel->name.host, sentinel->name.port, cause);
    lookup_begin(sentinel);
    servers_rotate(&servers->sentinels);
    if (!servers->main)
        servers_fail(servers, named);
}

static void on_watch(uv_timer_t *timer)
{
    sentinels_ask(timer->data);
}

static void use_master(struct servers *servers, const struct host_and_port *name)
{
    servers->main = server_reach(servers, name);
    if (!servers->main)
        return;
    uv_timer_start(servers->watch_timer, on_watch, WATCH_MS, WATCH_MS);
    servers->on_open(servers);
}

static bool on_master(void *context, redisReply *reply)
{
    struct server *sentinel = context;
    struct servers *servers = sentinel->servers;
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2) {
        redis_fail(&sentinel->redis, reply->str ?: "it knows no master of that name");
        return false;
    }
    struct host_and_port name;
    snprintf(name.host, sizeof name.host, "%.*s", SLICE_ARGS(reply_text(reply->element[0])));
    snprintf(name.port, sizeof name.port, "%.*s", SLICE_ARGS(reply_text(reply->element[1])));
    if (!servers->main)
        use_master(servers, &name);
    else if (strcmp(name.host, servers->main->name.host) != 0 || strcmp(name.port, servers->main->name.port) != 0)
        servers_fail(servers, "the Sentinels have chosen another master");
    return false;
}

void sentinels_ask(struct servers *servers)
{
    struct server *sentinel = CONTAINER_OF(servers->sentinels.next, struct server, link);
    struct redis *redis = &sentinel->redis;
    if (!redis_is_open(redis)) {
        redis_open(redis, &servers->url.sentinel_login);
        if (!redis_connect(redis, &sentinel->address))
            return;
    }
    if (!servers->main || !redis->expected.size || !redis->watched_events) {
        redis_command(redis, on_master, sentinel,
                      REDIS_WORDS("SENTINEL", "GET-MASTER-ADDR-BY-NAME", servers->url.master));
        redis_flush(redis);
    }
}
