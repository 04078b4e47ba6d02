#include "agent-client/sandbox/forwarder.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/address.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"

enum {
    STACK_SIZE = 128 * 1024,
    /* A client that knows nothing of restarts is kept waiting through one; it gives a request 30 s. */
    BROKER_PATIENCE_MS = 25000,
    RETRY_MS = 100,
};

struct forwarder {
    int listener;
    struct address broker;
};

struct link_pair {
    const struct forwarder *forwarder;
    int client, broker;
    atomic_int directions;
};

bool thread_start(void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static void end_direction(struct link_pair *pair)
{
    if (--pair->directions)
        return;
    descriptor_close(&pair->client);
    descriptor_close(&pair->broker);
    free(pair);
}

static void copy(int from, int to)
{
    char bytes[16 * 1024];
    for (ssize_t size; (size = read(from, bytes, sizeof bytes)) > 0;)
        if (!descriptor_write_all(to, (struct slice){ bytes, (size_t)size }))
            break;
    shutdown(to, SHUT_WR);
}

static void *copy_replies(void *argument)
{
    struct link_pair *pair = argument;
    copy(pair->broker, pair->client);
    /* With the broker gone there is nobody to copy requests to. */
    shutdown(pair->client, SHUT_RD);
    end_direction(pair);
    return NULL;
}

static void *copy_requests(void *argument)
{
    struct link_pair *pair = argument;
    const struct address *address = &pair->forwarder->broker;
    bool is_connected = false;
    pair->broker = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int waited_ms = 0; waited_ms < BROKER_PATIENCE_MS; waited_ms += RETRY_MS) {
        is_connected = connect(pair->broker, (const struct sockaddr *)&address->storage, address->size) == 0;
        if (is_connected || poll(&(struct pollfd){ pair->client, POLLRDHUP, 0 }, 1, RETRY_MS) > 0)
            break;
    }
    pair->directions = 2;
    if (is_connected && thread_start(copy_replies, pair))
        copy(pair->client, pair->broker);
    else
        pair->directions = 1;
    end_direction(pair);
    return NULL;
}

static void *accept_clients(void *argument)
{
    const struct forwarder *forwarder = argument;
    for (;;) {
        poll(&(struct pollfd){ forwarder->listener, POLLIN, 0 }, 1, -1);
        struct link_pair *pair = memory_zeroed(sizeof *pair);
        *pair = (struct link_pair){ forwarder, accept4(forwarder->listener, NULL, NULL, SOCK_CLOEXEC), -1, 1 };
        if (pair->client < 0 || !thread_start(copy_requests, pair)) {
            end_direction(pair);
            clock_sleep_ms(RETRY_MS);
        }
    }
    return NULL;
}

bool forwarder_start(unsigned port, const char *socket_path, struct error *error)
{
    static struct forwarder forwarder;
    struct host_and_port where = { "127.0.0.1", "" };
    struct address address;
    snprintf(where.port, sizeof where.port, "%u", port & 0xffff);
    if (!address_of_path(socket_path, &forwarder.broker, error) || !address_resolve(&where, &address, error))
        return false;
    forwarder.listener = address_listen(&address);
    if (forwarder.listener < 0 ||
        setsockopt(forwarder.listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        !thread_start(accept_clients, &forwarder))
        return fail_errno(error, "cannot offer the broker on port %u", port);
    return true;
}
