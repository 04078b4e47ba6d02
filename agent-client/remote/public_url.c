/*
 * Serves the broker's socket by way of its public URL. Programs in the sandbox speak plain HTTP to it as they do
 * anywhere, so none of them needs TLS or the authorities.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "agent-client/remote/outpost.h"
#include "agent-client/remote/tls.h"
#include "agent-client/sandbox/forwarder.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    PATIENCE_SECONDS = 10,
    /* Once it is open, for the rest of a record, or for room to write one. */
    STALL_SECONDS = 120,
    HEAD_SIZE_MAX = 64 * 1024,
    RECORD_SIZE_MAX = 16 * 1024,
    RETRY_MS = 100,
};

/* Set once, before any thread starts. */
static struct {
    struct host_and_port where;
    struct slice authority, prefix;
    int listener;
} target;

struct upstream {
    int socket;
    struct tls *tls;
};

static void upstream_fini(struct upstream *upstream)
{
    if (upstream->tls)
        tls_close(upstream->tls);
    descriptor_close(&upstream->socket);
}

#define UPSTREAM_AUTO __attribute__((cleanup(upstream_fini)))

static void set_patience(int socket, time_t seconds)
{
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ seconds }, sizeof(struct timeval));
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ seconds }, sizeof(struct timeval));
}

static bool upstream_open(struct upstream *upstream, struct error *error)
{
    struct address address;
    bool is_reached = address_resolve(&target.where, &address, error);
    if (is_reached) {
        upstream->socket = socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        set_patience(upstream->socket, PATIENCE_SECONDS);
        setsockopt(upstream->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        is_reached = connect(upstream->socket, (struct sockaddr *)&address.storage, address.size) == 0 ||
                     fail_errno(error, "cannot connect");
    }
    if (!is_reached)
        error->status = STATUS_UNAVAILABLE;
    return is_reached && (upstream->tls = tls_open(upstream->socket, target.where.host, error));
}

static bool is_header(struct slice line, const char *name)
{
    return line.size > strlen(name) && strncasecmp(line.data, name, strlen(name)) == 0;
}

/* The server is told its own name and path. Only the first request is rewritten, so it is also to be the last. */
static void readdress(struct slice head, struct buffer *out)
{
    struct slice verb = slice_split(&head, ' '), start = slice_split(&head, '\n');
    bool upgrades = false;
    buffer_format(out, "%.*s %.*s%.*s\nHost: %.*s\r\n", SLICE_ARGS(verb), SLICE_ARGS(target.prefix), SLICE_ARGS(start),
                  SLICE_ARGS(target.authority));
    for (struct slice line; (line = slice_split(&head, '\n')).size > 1;) {
        upgrades |= is_header(line, "Upgrade:");
        if (!is_header(line, "Host:") && !is_header(line, "Connection:"))
            buffer_format(out, "%.*s\n", SLICE_ARGS(line));
    }
    buffer_format(out, "Connection: %s\r\n\r\n", upgrades ? "Upgrade" : "close");
    buffer_append(out, head);
}

static bool send_request(struct upstream *upstream, struct slice request)
{
    BUFFER_AUTO struct buffer text = { 0 };
    readdress(request, &text);
    return tls_write(upstream->tls, buffer_slice(&text));
}

static void relay(int client, struct upstream *upstream)
{
    char bytes[RECORD_SIZE_MAX];
    set_patience(upstream->socket, STALL_SECONDS);
    for (bool is_open = true; is_open;) {
        struct pollfd watched[] = { { client, POLLIN, 0 }, { upstream->socket, POLLIN, 0 } };
        bool has_pending = tls_has_pending(upstream->tls);
        poll(watched, COUNT_OF(watched), has_pending ? 0 : -1);
        if (has_pending || watched[1].revents) {
            struct slice piece = { bytes, tls_read(upstream->tls, bytes, sizeof bytes) };
            is_open = piece.size && descriptor_write_all(client, piece);
        } else if (watched[0].revents) {
            ssize_t size = read(client, bytes, sizeof bytes);
            is_open = size > 0 && tls_write(upstream->tls, (struct slice){ bytes, (size_t)size });
        }
    }
}

static void *serve_client(void *argument)
{
    DESCRIPTOR_AUTO int client = *(int *)argument;
    BUFFER_AUTO struct buffer request = { 0 };
    UPSTREAM_AUTO struct upstream upstream = { -1 };
    struct error ignored;
    free(argument);
    while (!strstr(buffer_text(&request), "\r\n\r\n"))
        if (request.size > HEAD_SIZE_MAX || descriptor_read_some(client, &request) <= 0)
            return NULL;
    if (upstream_open(&upstream, &ignored) && send_request(&upstream, buffer_slice(&request)))
        relay(client, &upstream);
    return NULL;
}

static void *accept_clients(void *unused)
{
    for (;;) {
        poll(&(struct pollfd){ target.listener, POLLIN, 0 }, 1, -1);
        int *client = memory_zeroed(sizeof *client);
        if ((*client = accept4(target.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 && thread_start(serve_client, client))
            continue;
        descriptor_close(client);
        free(client);
        clock_sleep_ms(RETRY_MS);
    }
    return NULL;
}

static bool check_health(struct error *error)
{
    UPSTREAM_AUTO struct upstream upstream = { -1 };
    char line[sizeof "HTTP/1.1 200"] = "";
    if (!upstream_open(&upstream, error))
        return false;
    if (send_request(&upstream, SLICE("GET /health HTTP/1.1\r\n\r\n")))
        tls_read(upstream.tls, line, sizeof line - 1);
    return strstr(line, " 200") || fail(error, STATUS_UNAVAILABLE, "GET /health gets '%s'", line);
}

bool public_url_serve(const char *url, int listener, struct error *error)
{
    struct slice rest = slice_copy(slice_of(url + strlen("https://")));
    target.listener = listener;
    target.authority = slice_head(rest, strcspn(rest.data, "/"));
    target.prefix = slice_after(rest, target.authority.size);
    while (target.prefix.size && target.prefix.data[target.prefix.size - 1] == '/')
        target.prefix.size--;
    return (address_split(target.authority, "443", &target.where, error) && tls_trust(OUTPOST_AUTHORITIES, error) &&
            check_health(error) &&
            (thread_start(accept_clients, NULL) || fail_errno(error, "cannot start a thread"))) ||
           fail_within(error, "the public URL %s", url);
}
