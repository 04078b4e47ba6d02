#include "broker/nodes/forwarder.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "broker/tls/dial.h"
#include "broker/tls/splicer.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

enum {
    URLS_MAX = 32,
    PATIENCE_MS = 2000,
    CHECK_MS = 1000,
    RETRY_MS = 200,
    /* A client that knows nothing of restarts is kept waiting through one; it gives a request 30 s. */
    CLIENT_PATIENCE_MS = 25000,
    HEAD_SIZE_MAX = 16 * 1024,
    /* Connections that are being put through, each by a thread. More wait in the listener's queue. */
    CALLERS_MAX = 256,
    STACK_SIZE = 512 * 1024,
};

struct target {
    const char *url;
    struct endpoint endpoint;
    atomic_bool has_failed; /* That was logged, and it has not answered since. */
};

struct forwarder {
    struct arena arena;
    struct splicer *splicer;
    const char *link_headers;
    struct target targets[URLS_MAX];
    size_t target_count;
    atomic_size_t current, caller_count;
};

/* A listener, or a connection that it has accepted. */
struct caller {
    struct forwarder *forwarder;
    int socket;
    bool is_actor;
};

static bool start_thread(void *(*run)(void *argument), void *argument, struct error *error)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return !failure || fail(error, STATUS_LIMIT_REACHED, "cannot start a thread: %s", strerror(failure));
}

/* A byte at a time, since what follows is for another reader. Returns the status, or 0. */
static unsigned long read_head(int socket, struct error *error)
{
    BUFFER_AUTO struct buffer head = { 0 };
    uint64_t until_ms = clock_steady_ms() + PATIENCE_MS;
    for (char byte; head.size < 4 || memcmp(head.data + head.size - 4, "\r\n\r\n", 4) != 0;
         buffer_append_byte(&head, byte))
        if (head.size > HEAD_SIZE_MAX || poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, clock_left_ms(until_ms)) <= 0 ||
            recv(socket, &byte, 1, 0) != 1)
            return fail(error, STATUS_UNAVAILABLE, "it does not answer");
    unsigned long status = strtoul(strchr(buffer_text(&head), ' ') ?: "", NULL, 10);
    error_set(error, status == 401 ? STATUS_UNAUTHORIZED : STATUS_UNAVAILABLE, "it answers with status %lu%s", status,
              status == 401 ? ": SHOAL_NODE_TOKEN is not what `shoal node token` prints there" : "");
    return status;
}

/* The connection, if a GET gets the status that is expected; or -1. */
static int ask(const struct target *target, const char *path, const char *headers, unsigned long expected,
               struct error *error)
{
    BUFFER_AUTO struct buffer request = { 0 };
    const struct host_and_port *where = &target->endpoint.where;
    int socket = dial_within(&target->endpoint, PATIENCE_MS, error);
    buffer_format(&request, "GET %s HTTP/1.1\r\n", path);
    buffer_format(&request, strchr(where->host, ':') ? "Host: [%s]:%s\r\n%s\r\n" : "Host: %s:%s\r\n%s\r\n", where->host,
                  where->port, headers);
    if (socket < 0)
        return -1;
    send(socket, request.data, request.size, MSG_NOSIGNAL);
    if (read_head(socket, error) != expected)
        descriptor_close(&socket);
    return socket;
}

static int call_target(struct forwarder *forwarder, struct target *target, bool is_actor, struct error *error)
{
    int socket = is_actor ? ask(target, NODE_LINK_PATH, forwarder->link_headers, 101, error)
                          : dial_within(&target->endpoint, PATIENCE_MS, error);
    if (socket < 0)
        error_add_context(error, "cannot reach the broker at %s", target->url);
    return socket;
}

static int call_any(struct forwarder *forwarder, bool is_actor)
{
    struct error error;
    size_t first = forwarder->current;
    for (size_t step = 0; step < forwarder->target_count; step++) {
        struct target *target = &forwarder->targets[(first + step) % forwarder->target_count];
        int socket = call_target(forwarder, target, is_actor, &error);
        if (is_actor && !atomic_exchange(&target->has_failed, socket < 0) && socket < 0)
            log_warning("%s; trying again", error.text);
        if (socket >= 0)
            return socket;
    }
    return -1;
}

static void *put_through(void *argument)
{
    struct caller *caller = argument;
    struct forwarder *forwarder = caller->forwarder;
    uint64_t until_ms = clock_steady_ms() + (caller->is_actor ? 0 : CLIENT_PATIENCE_MS);
    int far;
    while ((far = call_any(forwarder, caller->is_actor)) < 0 &&
           poll(&(struct pollfd){ caller->socket, POLLRDHUP, 0 }, 1, RETRY_MS) == 0 && clock_left_ms(until_ms))
        continue;
    if (far >= 0)
        splicer_join(forwarder->splicer, far, caller->socket, NULL);
    else
        descriptor_close(&caller->socket);
    free(caller);
    forwarder->caller_count--;
    return NULL;
}

static void *accept_callers(void *argument)
{
    const struct caller *listener = argument;
    struct forwarder *forwarder = listener->forwarder;
    for (struct error ignored;;) {
        poll(&(struct pollfd){ listener->socket, POLLIN, 0 }, 1, -1);
        struct caller *caller = memory_zeroed(sizeof *caller);
        *caller = *listener;
        bool has_room = ++forwarder->caller_count <= CALLERS_MAX || listener->is_actor;
        caller->socket = has_room ? accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
        if (caller->socket >= 0 && start_thread(put_through, caller, &ignored))
            continue;
        descriptor_close(&caller->socket);
        free(caller);
        forwarder->caller_count--;
        clock_sleep_ms(RETRY_MS);
    }
    return NULL;
}

bool forwarder_serve(struct forwarder *forwarder, int listener, bool is_for_actor, struct error *error)
{
    struct caller *caller = arena_zeroed(&forwarder->arena, sizeof *caller);
    *caller = (struct caller){ forwarder, listener, is_for_actor };
    return start_thread(accept_callers, caller, error);
}

static bool is_ready(const struct target *target)
{
    struct error ignored;
    DESCRIPTOR_AUTO int socket = ask(target, "/ready", "Connection: close\r\n", 200, &ignored);
    return socket >= 0;
}

/* A broker that is frozen, or cut off from Redis, closes no connection. So they are cut here, and their callers retry.
 */
static void *watch_over(void *argument)
{
    struct forwarder *forwarder = argument;
    for (;; clock_sleep_ms(CHECK_MS)) {
        size_t current = forwarder->current, next = current;
        while (!is_ready(&forwarder->targets[next]) && (next = (next + 1) % forwarder->target_count) != current)
            continue;
        if (next == current)
            continue;
        log_warning("the broker at %s is not ready; turning to %s", forwarder->targets[current].url,
                    forwarder->targets[next].url);
        forwarder->current = next;
        splicer_cut(forwarder->splicer);
    }
    return NULL;
}

/* Tokens and secrets travel there. */
static bool check_private(const struct target *target, struct error *error)
{
    struct address address;
    const struct endpoint *endpoint = &target->endpoint;
    if (!endpoint->where.host[0] || strcmp(endpoint->path, "/") != 0)
        return fail(error, STATUS_INVALID_PARAMS, "%s is not of the form https://HOST[:PORT]", target->url);
    return endpoint->is_secure ||
           (address_resolve(&endpoint->where, &address, error) && address_is_loopback(&address)) ||
           fail(error, STATUS_INVALID_PARAMS, "%s: a node attaches over https://, unless its broker is on loopback",
                target->url);
}

static bool add_target(struct forwarder *forwarder, struct slice url, struct error *error)
{
    if (forwarder->target_count == URLS_MAX)
        return fail(error, STATUS_INVALID_PARAMS, "a node may be given %d URLs", URLS_MAX);
    struct target *target = &forwarder->targets[forwarder->target_count++];
    target->url = arena_text(&forwarder->arena, url);
    return endpoint_parse(target->url, &target->endpoint, error) && check_private(target, error);
}

/* As far as the first broker that answers. */
static bool check_welcome(struct forwarder *forwarder, struct error *error)
{
    for (size_t index = 0; index < forwarder->target_count; index++) {
        DESCRIPTOR_AUTO int socket = call_target(forwarder, &forwarder->targets[index], true, error);
        if (socket < 0 && error->status != STATUS_UNAUTHORIZED)
            continue;
        forwarder->current = index;
        return socket >= 0;
    }
    return true;
}

struct forwarder *forwarder_new(const char *urls, const char *token, struct error *error)
{
    struct forwarder *forwarder = memory_zeroed(sizeof *forwarder);
    wire_dial_securely = dial;
    forwarder->link_headers =
        arena_format(&forwarder->arena,
                     "Authorization: Bearer %s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                     "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: c2hvYWwgbm9kZSBsaW5rIQ==\r\n",
                     token);
    bool is_usable = (forwarder->splicer = dial_splicer(error));
    for (struct slice rest = slice_of(urls); is_usable && rest.data;)
        is_usable = add_target(forwarder, slice_trimmed(slice_split(&rest, ',')), error);
    if (is_usable && check_welcome(forwarder, error) &&
        (forwarder->target_count == 1 || start_thread(watch_over, forwarder, error)))
        return forwarder;
    arena_fini(&forwarder->arena);
    free(forwarder);
    return NULL;
}
