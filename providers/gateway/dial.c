#include "providers/gateway/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "common/clock.h"
#include "common/file.h"
#include "providers/gateway/limits.h"
#include "providers/gateway/rules.h"

enum {
    ATTEMPTS_MAX = 16,
    HEAD_START_MS = 250, /* Before the next address is tried as well, as RFC 8305 suggests. */
};

struct attempts {
    const struct addrinfo *addresses[ATTEMPTS_MAX];
    struct pollfd sockets[ATTEMPTS_MAX];
    size_t count, started, pending;
    int cause; /* Of the last failure. */
};

static void start_next(struct attempts *attempts)
{
    const struct addrinfo *address = attempts->addresses[attempts->started];
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || (connect(descriptor, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)) {
        attempts->cause = errno;
        descriptor_close(&descriptor);
    }
    attempts->sockets[attempts->started++] = (struct pollfd){ descriptor, POLLOUT };
    attempts->pending += descriptor >= 0;
}

/* The index of an attempt that has connected, or -1. */
static int collect(struct attempts *attempts)
{
    for (size_t index = 0; index < attempts->started; index++) {
        struct pollfd *attempt = &attempts->sockets[index];
        if (!attempt->revents)
            continue;
        getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &attempts->cause, &(socklen_t){ sizeof attempts->cause });
        if (!attempts->cause)
            return (int)index;
        descriptor_close(&attempt->fd);
        attempt->revents = 0;
        attempts->pending--;
    }
    return -1;
}

/* Returns the first attempt to connect, having closed the others; or -1. */
static int race(struct attempts *attempts)
{
    uint64_t deadline_ms = clock_steady_ms() + GATEWAY_SETUP_MS;
    int winner = -1;
    while (winner < 0 && (attempts->pending || attempts->started < attempts->count) && clock_left_ms(deadline_ms)) {
        if (attempts->started < attempts->count)
            start_next(attempts);
        if (attempts->pending && poll(attempts->sockets, attempts->started, HEAD_START_MS) > 0)
            winner = collect(attempts);
    }
    for (int index = 0; index < (int)attempts->started; index++)
        if (index != winner)
            descriptor_close(&attempts->sockets[index].fd);
    return winner;
}

static int connect_to_allowed(struct words rules, const struct destination *wanted, const struct addrinfo *found,
                              struct destination *reached, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct attempts attempts = { 0 };
    struct destination barred = { 0 };
    for (; found && attempts.count < ATTEMPTS_MAX; found = found->ai_next) {
        struct destination address = destination_of_address(found->ai_addr, wanted->port);
        if (destination_is_public(&address) || rules_allow(rules, &address))
            attempts.addresses[attempts.count++] = found;
        else if (!barred.is_address || found->ai_family == AF_INET)
            barred = address;
    }
    int winner = race(&attempts);
    if (winner >= 0) {
        *reached = destination_of_address(attempts.addresses[winner]->ai_addr, wanted->port);
        setsockopt(attempts.sockets[winner].fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        return attempts.sockets[winner].fd;
    }
    if (attempts.count)
        error_set(error, STATUS_UNAVAILABLE, "cannot connect to %s: %s", destination_text(wanted, &arena),
                  strerror(attempts.pending ? ETIMEDOUT : attempts.cause));
    else
        error_set(error, STATUS_FORBIDDEN,
                  "%s resolves to an address that is not public; to allow it, add --allow-host %s", wanted->host,
                  rules_suggest(&barred, &arena));
    return -1;
}

int dial_if_allowed(struct words rules, const struct destination *wanted, struct destination *reached,
                    struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    /* Before resolving, since a query for a name carries that name out. */
    if (!rules_allow(rules, wanted)) {
        error_set(error, STATUS_FORBIDDEN,
                  "this sandbox may not reach that host and port; to allow it, add --allow-host %s",
                  rules_suggest(wanted, &arena));
        return -1;
    }
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
    int result = getaddrinfo(wanted->host, arena_format(&arena, "%u", wanted->port), &hints, &found);
    if (result != 0) {
        error_set(error, STATUS_UNAVAILABLE, "cannot resolve %s: %s", wanted->host, gai_strerror(result));
        return -1;
    }
    int descriptor = connect_to_allowed(rules, wanted, found, reached, error);
    freeaddrinfo(found);
    return descriptor;
}
