#include "broker/store/servers.h"

#include <stdio.h>

static void on_server_failure(struct redis *redis, const char *cause)
{
    struct server *server = CONTAINER_OF(redis, struct server, redis);
    struct servers *servers = server->servers;
    char named[512];
    snprintf(named, sizeof named, "%s:%s: %s", server->name.host, server->name.port, cause);
    lookup_begin(server);
    servers_fail(servers, servers->slots || servers->url.master || servers->host_count > 1 ? named : cause);
}

static struct server *server_new(struct servers *servers, struct link *list)
{
    struct server *server = memory_zeroed(sizeof *server);
    bool is_sentinel = list == &servers->sentinels;
    server->servers = servers;
    server->redis = (struct redis){ .loop = servers->loop,
                                    .timeout_ms = servers->timeout_ms,
                                    .replicas = is_sentinel ? 0 : servers->replicas,
                                    .on_failure = is_sentinel ? sentinels_on_failure : on_server_failure };
    list_append(list, &server->link);
    return server;
}

static struct server *add_named(struct servers *servers, struct link *list, const struct host_and_port *name,
                                bool may_block, struct error *error)
{
    struct address address = { 0 };
    if ((may_block || !host_is_name(name->host)) && !address_resolve(name, &address, error))
        return NULL;
    struct server *server = server_new(servers, list);
    server->name = *name;
    server->address = address;
    return server;
}

bool servers_init(struct servers *servers, const char *url, struct arena *arena, struct error *error)
{
    list_init(&servers->known);
    list_init(&servers->sentinels);
    list_init(&servers->postponed);
    servers->watch_timer = timer_new(servers->loop, servers);
    servers->postponed_timer = timer_new(servers->loop, servers);
    if (!redis_url_parse(url, &servers->url, arena, error))
        return false;
    servers->host_count = servers->url.path != NULL;
    if (servers->url.path)
        return address_of_path(servers->url.path, &server_new(servers, &servers->known)->address, error);
    for (struct slice rest = servers->url.hosts; rest.data; servers->host_count++) {
        struct host_and_port name;
        if (!address_split(slice_split(&rest, ','), servers->url.default_port, &name, error) ||
            !add_named(servers, servers->url.master ? &servers->sentinels : &servers->known, &name, true, error))
            return false;
    }
    return true;
}

static void free_all(struct link *list)
{
    LIST_EACH (struct server, server, list, link) {
        lookup_abandon(server);
        address_fini(&server->address);
        free(server);
    }
}

void servers_fini(struct servers *servers)
{
    if (!servers->watch_timer)
        return;
    servers_close(servers);
    free_all(&servers->known);
    free_all(&servers->sentinels);
    handle_free(servers->watch_timer);
    handle_free(servers->postponed_timer);
}

bool server_open(struct server *server)
{
    struct redis *redis = &server->redis;
    if (redis_is_open(redis))
        return true;
    redis->on_redirect = server->servers->slots ? slots_redirect : NULL;
    redis_open(redis, &server->servers->url.login);
    if (server->address.size)
        return redis_connect(redis, &server->address);
    lookup_begin(server);
    return true;
}

struct server *server_reach(struct servers *servers, const struct host_and_port *name)
{
    LIST_EACH (struct server, server, &servers->known, link)
        if (strcmp(server->name.host, name->host) == 0 && strcmp(server->name.port, name->port) == 0)
            return server_open(server) ? server : NULL;
    struct error error;
    struct server *server = add_named(servers, &servers->known, name, false, &error);
    if (!server)
        servers_fail(servers, error.text);
    return server && server_open(server) ? server : NULL;
}

/* Gives the first, and puts it last. */
struct server *servers_rotate(struct link *list)
{
    struct server *server = CONTAINER_OF(list->next, struct server, link);
    list_remove(&server->link);
    list_append(list, &server->link);
    return server;
}

void servers_open(struct servers *servers)
{
    if (servers->url.master) {
        sentinels_ask(servers);
        return;
    }
    servers->main = servers_rotate(&servers->known);
    if (server_open(servers->main))
        (servers->may_be_cluster ? slots_ask : servers->on_open)(servers);
}

void servers_close(struct servers *servers)
{
    if (!servers->watch_timer)
        return;
    LIST_EACH (struct server, server, &servers->known, link)
        redis_close(&server->redis);
    LIST_EACH (struct server, sentinel, &servers->sentinels, link)
        redis_close(&sentinel->redis);
    uv_timer_stop(servers->watch_timer);
    slots_forget(servers);
    servers->main = NULL;
}

void servers_fail(struct servers *servers, const char *cause)
{
    /* The cause may belong to a reply. */
    char kept[512];
    snprintf(kept, sizeof kept, "%s", cause);
    servers_close(servers);
    servers->on_failure(servers, kept);
}

void servers_flush(struct servers *servers)
{
    LIST_EACH (struct server, server, &servers->known, link)
        redis_flush(&server->redis);
}

void servers_receive(struct servers *servers)
{
    LIST_EACH (struct server, server, &servers->known, link)
        if (server->redis.expected.size)
            redis_receive(&server->redis);
}

size_t servers_unsent_bytes(const struct servers *servers)
{
    size_t size = 0;
    LIST_EACH (struct server, server, &servers->known, link)
        size += server->redis.output.size - server->redis.output_sent;
    return size;
}

struct server *servers_next_master(const struct servers *servers, const struct server *after)
{
    if (!servers->slots)
        return after ? NULL : servers->main;
    for (struct link *link = after ? after->link.next : servers->known.next; link != &servers->known; link = link->next)
        if (CONTAINER_OF(link, struct server, link)->has_slots)
            return CONTAINER_OF(link, struct server, link);
    return NULL;
}
