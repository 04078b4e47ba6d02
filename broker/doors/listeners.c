#include "broker/doors/listeners.h"

#include <errno.h>
#include <libgen.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "broker/cluster/cluster.h"
#include "broker/data_directory.h"
#include "broker/doors/connection.h"
#include "broker/doors/secure.h"
#include "broker/logins.h"
#include "common/clock.h"
#include "common/file.h"
#include "providers/site.h"

enum {
    READ_SIZE = 256 * 1024,
    HEADER_BYTES_MAX = 16 * 1024,
    ACCEPTED_AT_ONCE = 64,
    /* Descriptors that clients may not take, so that the store and the actors always have some. */
    DESCRIPTORS_SPARED = 256,
    NEVER_SECONDS = 10 * 365 * 24 * 3600,
};

struct listener {
    struct listeners *owner;
    int socket;
    uv_poll_t *watcher;
};

struct listeners {
    struct broker *broker;
    struct lws_context *context;
    struct lws_vhost *vhost;
    struct listener tcp, local;
    struct listener loopback; /* Beside TLS, for sandboxes on the host's network. */
    struct secure secure;
    struct link connections;
    struct rota rota;
    size_t connections_max;
    const char *local_path;
};

static void connection_free(struct connection *connection)
{
    connection_abandon(connection);
    connection->peer.broker->connection_count--;
    list_remove(&connection->link);
    buffer_fini(&connection->input);
    buffer_fini(&connection->unsent);
    buffer_fini(&connection->pongs);
    frame_reader_fini(&connection->frames);
    free(connection);
}

static int on_event(struct lws *wsi, enum lws_callback_reasons reason, void *user, void *in, size_t size)
{
    struct connection *connection = wsi ? lws_get_opaque_user_data(wsi) : NULL;
    if (connection && reason == LWS_CALLBACK_WSI_DESTROY) {
        lws_set_opaque_user_data(wsi, NULL);
        connection_free(connection);
        return 0;
    }
    if (!connection || connection->is_dead)
        return 0;
    cluster_check_lease(connection->peer.broker->cluster);
    bool is_upgraded = connection->peer.door == &websocket_door;
    switch (reason) {
    case LWS_CALLBACK_RAW_ADOPT:
        return is_upgraded ? 0 : -1;
    case LWS_CALLBACK_RAW_RX:
        websocket_receive(connection, (struct frame_input){ in, size });
        return 0;
    case LWS_CALLBACK_RAW_WRITEABLE:
    case LWS_CALLBACK_HTTP_WRITEABLE:
        peer_request_flush(&connection->peer);
        return connection_write_unsent(connection) ? 0 : -1;
    case LWS_CALLBACK_RAW_CLOSE:
        websocket_finish(connection);
        connection_abandon(connection);
        return 0;
    case LWS_CALLBACK_CLOSED_HTTP:
        connection_abandon(connection);
        return 0;
    default:
        if (reason == LWS_CALLBACK_HTTP_CONFIRM_UPGRADE || connection->asks_for_websocket)
            return handshake_event(connection, reason, in);
        return http_event(connection, reason, (struct slice){ in, size });
    }
}

static uint64_t source_of(int socket)
{
    struct address address = { .size = sizeof address.storage };
    getpeername(socket, (struct sockaddr *)&address.storage, &address.size);
    return login_source((struct sockaddr *)&address.storage);
}

static void adopt(struct listeners *listeners, int descriptor, uint64_t source)
{
    struct broker *broker = listeners->broker;
    struct lws *wsi = lws_adopt_socket_vhost(listeners->vhost, descriptor);
    if (!wsi)
        return;
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->wsi = wsi;
    connection->rota = &listeners->rota;
    peer_init(&connection->peer, broker, &http_door);
    connection->peer.source = source;
    peer_set_deadline(&connection->peer, broker->settings.auth_timeout.value);
    list_append(&listeners->connections, &connection->link);
    lws_set_opaque_user_data(wsi, connection);
    broker->connection_count++;
    broker->had_client = true;
}

static void admit(struct listeners *listeners, int descriptor, bool is_secure)
{
    if (listeners->broker->connection_count < listeners->connections_max) {
        uint64_t source = source_of(descriptor);
        descriptor = is_secure ? secure_wrap(&listeners->secure, descriptor) : descriptor;
        if (descriptor >= 0)
            adopt(listeners, descriptor, source);
        return;
    }
    descriptor_write_all(descriptor, SLICE("HTTP/1.1 503 Too Many Connections\r\nContent-Length: 0\r\n\r\n"));
    descriptor_close(&descriptor);
}

void listeners_adopt(struct listeners *listeners, int descriptor)
{
    admit(listeners, descriptor, false);
}

static void on_acceptable(uv_poll_t *watcher, int status, int events)
{
    struct listener *listener = watcher->data;
    struct listeners *listeners = listener->owner;
    for (int count = 0; count < ACCEPTED_AT_ONCE; count++) {
        int descriptor = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (descriptor < 0 && errno != EAGAIN && errno != ECONNABORTED)
            uv_poll_stop(watcher);
        if (descriptor < 0)
            return;
        admit(listeners, descriptor, listener == &listeners->tcp && listeners->secure.context);
    }
}

static bool listen_at(struct listeners *listeners, struct listener *listener, const struct address *address,
                      const char *name, struct error *error)
{
    *listener = (struct listener){ .owner = listeners, .socket = address_listen(address) };
    if (listener->socket < 0)
        return fail_errno(error, "cannot listen on %s", name);
    listener->watcher = watcher_new(&listeners->broker->loop, listener->socket, listener);
    return true;
}

/* The URL at which programs on this machine reach the listener. */
static const char *url_of(int socket, const char *scheme, struct arena *arena)
{
    struct address bound = { .size = sizeof bound.storage };
    struct host_and_port where = { 0 };
    getsockname(socket, (struct sockaddr *)&bound.storage, &bound.size);
    getnameinfo((struct sockaddr *)&bound.storage, bound.size, where.host, sizeof where.host, where.port,
                sizeof where.port, NI_NUMERICHOST | NI_NUMERICSERV);
    bool is_any = strcmp(where.host, "0.0.0.0") == 0 || strcmp(where.host, "::") == 0;
    if (bound.storage.ss_family == AF_INET6)
        return arena_format(arena, "%s://[%s]:%s", scheme, is_any ? "::1" : where.host, where.port);
    return arena_format(arena, "%s://%s:%s", scheme, is_any ? "127.0.0.1" : where.host, where.port);
}

static bool listen_on_tcp(struct listeners *listeners, struct error *error)
{
    struct broker *broker = listeners->broker;
    const char *name = broker->settings.listen;
    struct host_and_port where;
    struct address address;
    if (!address_split(slice_of(name), "7462", &where, error) || !address_resolve(&where, &address, error))
        return fail_within(error, "--listen");
    if (broker->settings.open_sessions && !address_is_loopback(&address))
        return fail(error, STATUS_INVALID_PARAMS,
                    "--open-sessions lets anyone in, so it is refused on %s: use a loopback address", name);
    if (!listen_at(listeners, &listeners->tcp, &address, name, error))
        return false;
    /* Accepted sockets inherit these. Probes find a host that has vanished, so that its mail is offered again. */
    const int options[][3] = { { IPPROTO_TCP, TCP_NODELAY, 1 },
                               { SOL_SOCKET, SO_KEEPALIVE, 1 },
                               { IPPROTO_TCP, TCP_KEEPIDLE, 30 },
                               { IPPROTO_TCP, TCP_KEEPINTVL, 10 },
                               { IPPROTO_TCP, TCP_KEEPCNT, 3 } };
    for (size_t index = 0; index < COUNT_OF(options); index++)
        setsockopt(listeners->tcp.socket, options[index][0], options[index][1], &options[index][2], sizeof(int));
    broker->url = url_of(listeners->tcp.socket, listeners->secure.context ? "https" : "http", &broker->arena);
    return true;
}

/* A sandbox has no reason to trust the certificate, and shoal-agent has no TLS. */
static bool listen_for_sandboxes(struct listeners *listeners, struct error *error)
{
    struct broker *broker = listeners->broker;
    struct listener *listener = &listeners->loopback;
    struct site site = { broker->url, SITE_LOOPBACK };
    if (listeners->secure.context) {
        *listener =
            (struct listener){ listeners, site_listen(broker->settings.data_dir, &site.url, &broker->arena, error) };
        if (listener->socket < 0)
            return false;
        listener->watcher = watcher_new(&broker->loop, listener->socket, listener);
    }
    return site_write(broker->settings.data_dir, site, error);
}

static bool listen_locally(struct listeners *listeners, struct error *error)
{
    struct broker *broker = listeners->broker;
    const char *path = listeners->local_path =
        arena_format(&broker->arena, "%s/" BROKER_SOCKET, broker->settings.data_dir);
    struct address address;
    /* This broker holds the directory's lock, so a socket that is there is a dead one's. */
    unlink(path);
    bool listens =
        address_of_path(path, &address, error) && listen_at(listeners, &listeners->local, &address, path, error);
    address_fini(&address);
    /* A container may run as any user. Credentials guard this socket, as they do the TCP one. */
    return listens &&
           ((chmod(path, 0666) == 0 && chmod(dirname(arena_text(&broker->arena, slice_of(path))), 0755) == 0) ||
            fail_errno(error, "cannot open %s to sandboxes", path));
}

static bool create_context(struct listeners *listeners, struct error *error)
{
    static const struct lws_protocols protocols[] = { { "shoal", on_event, .per_session_data_size = 1 }, { 0 } };
    void *loops[] = { &listeners->broker->loop };
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_EXPLICIT_VHOSTS |
                   LWS_SERVER_OPTION_FALLBACK_TO_APPLY_LISTEN_ACCEPT_CONFIG,
        .foreign_loops = loops,
        .pt_serv_buf_size = READ_SIZE,
        .max_http_header_data = HEADER_BYTES_MAX,
        /* The broker keeps its own deadlines. */
        .timeout_secs = NEVER_SECONDS,
        .timeout_secs_ah_idle = NEVER_SECONDS,
        .keepalive_timeout = NEVER_SECONDS,
        .gid = -1,
        .uid = -1,
    };
    lws_set_log_level(0, NULL);
    listeners->context = lws_create_context(&info);
    listeners->vhost = listeners->context ? lws_create_vhost(listeners->context, &info) : NULL;
    return listeners->vhost ||
           fail(error, STATUS_FAILED, "libwebsockets cannot run on libuv: install libwebsockets-evlib-uv");
}

bool listeners_start(struct broker *broker, struct error *error)
{
    struct listeners *listeners = broker->listeners = memory_zeroed(sizeof *listeners);
    size_t descriptors = (size_t)sysconf(_SC_OPEN_MAX);
    listeners->broker = broker;
    listeners->connections_max = descriptors - lesser(descriptors / 4, DESCRIPTORS_SPARED + descriptors / 16);
    listeners->connections_max /= broker->settings.tls_cert ? DESCRIPTORS_PER_SECURE_CONNECTION : 1;
    list_init(&listeners->connections);
    rota_init(&listeners->rota, &broker->loop);
    return secure_start(&listeners->secure, broker, error) && listen_on_tcp(listeners, error) &&
           listen_for_sandboxes(listeners, error) && listen_locally(listeners, error) &&
           create_context(listeners, error);
}

void listeners_accept(struct listeners *listeners)
{
    struct listener *all[] = { &listeners->tcp, &listeners->local, &listeners->loopback };
    for (size_t index = 0; index < COUNT_OF(all); index++)
        if (all[index]->watcher && !uv_is_active((uv_handle_t *)all[index]->watcher))
            uv_poll_start(all[index]->watcher, UV_READABLE, on_acceptable);
}

void listeners_begin_turn(struct listeners *listeners)
{
    rota_serve(&listeners->rota);
}

void listeners_stop(struct broker *broker)
{
    struct listeners *listeners = broker->listeners;
    if (!listeners)
        return;
    struct listener *all[] = { &listeners->tcp, &listeners->local, &listeners->loopback };
    for (size_t index = 0; index < COUNT_OF(all); index++) {
        handle_free(all[index]->watcher);
        if (all[index]->watcher)
            descriptor_close(&all[index]->socket);
    }
    if (listeners->local.watcher)
        unlink(listeners->local_path);
    LIST_EACH (struct connection, connection, &listeners->connections, link)
        peer_dismiss(&connection->peer, CLOSE_GOING_AWAY, "the broker is stopping");
    peers_flush(broker);
    LIST_EACH (struct connection, connection, &listeners->connections, link)
        connection_abandon(connection);
    secure_stop(&listeners->secure);
    rota_close(&listeners->rota);
    if (listeners->context)
        lws_context_destroy(listeners->context);
}

void listeners_free(struct broker *broker)
{
    /* On a loop that is not its own, libwebsockets frees the context at the second call. */
    if (broker->listeners && broker->listeners->context)
        lws_context_destroy(broker->listeners->context);
    free(broker->listeners);
}
