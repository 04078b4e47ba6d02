#include "agent-client/sandbox/forwarder.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent-client/sandbox/supervisor.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"

enum {
    STACK_SIZE = 128 * 1024,
    /* A client that knows nothing of restarts is kept waiting through one; it gives a request 30 s. */
    SOCKET_PATIENCE_MS = 25000,
    RETRY_MS = 100,
};

struct forwarder {
    int listener;
    struct address targets[2];
    int target_count, patience_ms;
    bool is_activity;
};

struct link_pair {
    const struct forwarder *forwarder;
    int client, server;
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
    descriptor_close(&pair->server);
    free(pair);
}

static void copy(const struct forwarder *forwarder, int from, int to)
{
    char bytes[16 * 1024];
    for (ssize_t size; (size = read(from, bytes, sizeof bytes)) > 0;) {
        if (forwarder->is_activity)
            note_activity();
        if (!descriptor_write_all(to, (struct slice){ bytes, (size_t)size }))
            break;
    }
    shutdown(to, SHUT_WR);
}

static void *copy_replies(void *argument)
{
    struct link_pair *pair = argument;
    copy(pair->forwarder, pair->server, pair->client);
    /* With the server gone there is nobody to copy requests to. */
    shutdown(pair->client, SHUT_RD);
    end_direction(pair);
    return NULL;
}

static int connect_to_any(const struct forwarder *forwarder)
{
    for (const struct address *target = forwarder->targets; target < forwarder->targets + forwarder->target_count;
         target++) {
        int server = socket(target->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        if (connect(server, (const struct sockaddr *)&target->storage, target->size) == 0)
            return server;
        descriptor_close(&server);
    }
    return -1;
}

static void *copy_requests(void *argument)
{
    struct link_pair *pair = argument;
    for (int waited_ms = 0; (pair->server = connect_to_any(pair->forwarder)) < 0; waited_ms += RETRY_MS)
        if (waited_ms >= pair->forwarder->patience_ms ||
            poll(&(struct pollfd){ pair->client, POLLRDHUP, 0 }, 1, RETRY_MS) > 0)
            break;
    pair->directions = 2;
    if (pair->server >= 0 && thread_start(copy_replies, pair))
        copy(pair->forwarder, pair->client, pair->server);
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

static bool start(struct forwarder wanted, struct error *error)
{
    struct forwarder *forwarder = memory_zeroed(sizeof *forwarder);
    *forwarder = wanted;
    if (thread_start(accept_clients, forwarder))
        return true;
    free(forwarder);
    return fail(error, STATUS_LIMIT_REACHED, "cannot start a thread in the sandbox");
}

bool forwarder_to_socket(int listener, const char *path, struct error *error)
{
    struct forwarder forwarder = { listener, .target_count = 1, .patience_ms = SOCKET_PATIENCE_MS };
    return address_of_path(path, &forwarder.targets[0], error) && start(forwarder, error);
}

bool forwarder_to_port(int listener, unsigned port, struct error *error)
{
    /* A server that was told "localhost" may listen on either. */
    struct forwarder forwarder = {
        listener, { address_on_loopback(AF_INET, port), address_on_loopback(AF_INET6, port) }, 2, .is_activity = true
    };
    return start(forwarder, error);
}
