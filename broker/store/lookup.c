/* A Redis that is made anew, as in a container, keeps its name and not its address. So a failure has it looked up. */
#include <arpa/inet.h>

#include "broker/store/servers.h"

struct lookup {
    uv_work_t work;
    struct server *server; /* NULL once that is gone. The thread touches only what follows. */
    struct host_and_port name;
    struct address address;
    bool is_found;
};

static void resolve(uv_work_t *work)
{
    struct lookup *lookup = CONTAINER_OF(work, struct lookup, work);
    struct error ignored;
    lookup->is_found = address_resolve(&lookup->name, &lookup->address, &ignored);
}

static void on_resolved(uv_work_t *work, int status)
{
    struct lookup *lookup = CONTAINER_OF(work, struct lookup, work);
    if (lookup->server && lookup->is_found)
        lookup->server->address = lookup->address;
    if (lookup->server)
        lookup->server->lookup = NULL;
    free(lookup);
}

static bool is_name(const char *host)
{
    struct in6_addr ignored;
    return *host && inet_pton(AF_INET, host, &ignored) != 1 && inet_pton(AF_INET6, host, &ignored) != 1;
}

void lookup_begin(struct server *server)
{
    if (server->lookup || !is_name(server->name.host))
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
