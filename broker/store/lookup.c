/*
 * Resolving the names that Sentinels and cluster nodes announce. A Redis that is made anew, as in a container, keeps
 * its name and not its address, so a failure has any name looked up again.
 */
#include <arpa/inet.h>

#include "broker/store/servers.h"

struct lookup {
    uv_work_t work;
    struct server *server; /* NULL once that is gone. The thread touches only what follows. */
    struct host_and_port name;
    struct address address;
    struct error error;
    bool is_found;
};

static void resolve(uv_work_t *work)
{
    struct lookup *lookup = CONTAINER_OF(work, struct lookup, work);
    lookup->is_found = address_resolve(&lookup->name, &lookup->address, &lookup->error);
}

static void tell_server(struct server *server, const struct lookup *lookup)
{
    struct redis *redis = &server->redis;
    bool is_waiting = redis_is_open(redis) && !server->address.size;
    if (lookup->is_found)
        server->address = lookup->address;
    if (is_waiting && !lookup->is_found)
        redis_fail(redis, lookup->error.text);
    else if (is_waiting && redis_connect(redis, &server->address))
        redis_flush(redis);
    /* Only now, so that the failure above does not begin another. */
    server->lookup = NULL;
}

static void on_resolved(uv_work_t *work, int status)
{
    struct lookup *lookup = CONTAINER_OF(work, struct lookup, work);
    if (lookup->server)
        tell_server(lookup->server, lookup);
    free(lookup);
}

bool host_is_name(const char *host)
{
    struct in6_addr ignored;
    return *host && inet_pton(AF_INET, host, &ignored) != 1 && inet_pton(AF_INET6, host, &ignored) != 1;
}

void lookup_begin(struct server *server)
{
    if (server->lookup || !host_is_name(server->name.host))
        return;
    struct lookup *lookup = server->lookup = memory_zeroed(sizeof *lookup);
    *lookup = (struct lookup){ .server = server, .name = server->name };
    uv_queue_work(server->servers->loop, &lookup->work, resolve, on_resolved);
}

void lookup_abandon(struct server *server)
{
    if (server->lookup)
        server->lookup->server = NULL;
}
