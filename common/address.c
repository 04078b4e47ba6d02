#include "common/address.h"

#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

#include "common/file.h"

static bool is_port(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= 65535;
}

bool address_split(struct slice text, const char *default_port, struct host_and_port *out, struct error *error)
{
    bool is_bracketed = slice_starts_with(text, SLICE("["));
    struct slice rest = slice_after(text, is_bracketed);
    struct slice host = slice_split(&rest, is_bracketed ? ']' : ':');
    if (is_bracketed)
        slice_split(&rest, ':');
    struct slice port = rest.data ? rest : slice_of(default_port);
    snprintf(out->host, sizeof out->host, "%.*s", SLICE_ARGS(host));
    snprintf(out->port, sizeof out->port, "%.*s", SLICE_ARGS(port));
    if (!host.size || host.size >= sizeof out->host || port.size > 5 || !is_port(out->port))
        return fail(error, STATUS_INVALID_PARAMS, "'%.*s' is not HOST:PORT", SLICE_ARGS(text));
    return true;
}

bool address_resolve(const struct host_and_port *where, struct address *address, struct error *error)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
    int result = getaddrinfo(where->host, where->port, &hints, &found);
    if (result != 0)
        return fail(error, STATUS_UNAVAILABLE, "cannot resolve %s: %s", where->host, gai_strerror(result));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found; chosen->ai_family != AF_INET && (other = other->ai_next);)
        if (other->ai_family == AF_INET)
            chosen = other;
    *address = (struct address){ .size = chosen->ai_addrlen, .directory = -1 };
    memcpy(&address->storage, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

bool address_of_path(const char *path, struct address *address, struct error *error)
{
    *address = (struct address){ .size = sizeof(struct sockaddr_un), .directory = -1 };
    struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;
    local->sun_family = AF_UNIX;
    int size_max = sizeof local->sun_path - 1;
    if (snprintf(local->sun_path, sizeof local->sun_path, "%s", path) <= size_max)
        return true;
    const char *name = strrchr(path, '/');
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", name ? (int)(name - path) : 0, path);
    address->directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!name || address->directory < 0)
        return fail_errno(error, "cannot open the directory of %s", path);
    if (snprintf(local->sun_path, sizeof local->sun_path, "/proc/self/fd/%d%s", address->directory, name) <= size_max)
        return true;
    address_fini(address);
    return fail(error, STATUS_INVALID_PARAMS, "the socket's name in %s is too long", path);
}

const char *address_path(const struct address *address)
{
    return ((const struct sockaddr_un *)&address->storage)->sun_path;
}

bool address_is_loopback(const struct address *address)
{
    if (address->storage.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)&address->storage)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)&address->storage)->sin_addr.s_addr) >> 24 == 127;
}

void address_fini(struct address *address)
{
    if (address->size)
        descriptor_close(&address->directory);
}

int address_listen(const struct address *address)
{
    int listener = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), yes = 1;
    if (listener >= 0 &&
        (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
         bind(listener, (const struct sockaddr *)&address->storage, address->size) < 0 || listen(listener, 4096) < 0))
        descriptor_close(&listener);
    return listener;
}

struct address address_on_loopback(int family, unsigned port)
{
    struct sockaddr_in older = { AF_INET, htons((uint16_t)port), { htonl(INADDR_LOOPBACK) } };
    struct sockaddr_in6 newer = { AF_INET6, htons((uint16_t)port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    struct address address = { .size = family == AF_INET ? sizeof older : sizeof newer, .directory = -1 };
    memcpy(&address.storage, family == AF_INET ? (void *)&older : (void *)&newer, address.size);
    return address;
}

int listen_on_address(struct address address, unsigned *port, struct error *error)
{
    int listener = address_listen(&address);
    /* Accepted sockets inherit it. */
    if (listener >= 0 && setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0 &&
        getsockname(listener, (struct sockaddr *)&address.storage, &address.size) == 0) {
        *port = ntohs(((struct sockaddr_in *)&address.storage)->sin_port);
        return listener;
    }
    error_set_errno(error, "cannot listen on port %u", *port);
    descriptor_close(&listener);
    return -1;
}

int listen_on_loopback(unsigned *port, struct error *error)
{
    return listen_on_address(address_on_loopback(AF_INET, *port), port, error);
}
