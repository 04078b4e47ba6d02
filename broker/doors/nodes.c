/* A node's way to the actors' socket. To a proxy it looks like a WebSocket; after the upgrade it carries nng's bytes.
 */
#include <fcntl.h>

#include "broker/data_directory.h"
#include "broker/doors/exchange.h"
#include "broker/nodes/forwarder.h"
#include "broker/tls/dial.h"
#include "broker/tls/splicer.h"
#include "common/file.h"

/* The splicer does the reading. */
static void on_readable(uv_poll_t *watcher, int status, int events)
{
    if (status < 0 || events & UV_DISCONNECT)
        connection_close(watcher->data);
    else
        uv_poll_start(watcher, UV_DISCONNECT, on_readable);
}

static int call_actors_socket(struct connection *connection, struct error *error)
{
    const char *path =
        arena_format(&connection->exchange->arena, "%s/" DATA_ACTOR_SOCKET, connection->peer.broker->settings.data_dir);
    struct address address;
    if (!address_of_path(path, &address, error))
        return -1;
    int near = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (near < 0 || connect(near, (struct sockaddr *)&address.storage, address.size) < 0) {
        error_set_errno(error, "cannot reach the actors' socket");
        descriptor_close(&near);
    }
    address_fini(&address);
    return near;
}

static void run_attach(struct connection *connection)
{
    BUFFER_AUTO struct buffer head = { 0 };
    struct error error = { STATUS_UNAUTHORIZED, "this takes a node's token, and an upgrade" };
    if (!keyring_is_actor_token(&connection->peer.broker->keyring, connection->exchange->claim.token) ||
        !handshake_accept(connection, &head)) {
        exchange_refuse(connection, 401, &error);
        return;
    }
    struct splicer *splicer = dial_splicer(&error);
    int near = splicer ? call_actors_socket(connection, &error) : -1;
    int far = near < 0 ? -1 : fcntl(lws_get_socket_fd(connection->wsi), F_DUPFD_CLOEXEC, 0);
    if (far < 0) {
        if (near >= 0)
            error_set_errno(&error, "cannot take the link");
        descriptor_close(&near);
        exchange_refuse(connection, 503, &error);
        return;
    }
    /* Not through the outbox: nng greets at once, and that must come second. */
    connection_write(connection, buffer_slice(&head));
    exchange_begin_streaming(connection, SLICE(""), NO_SLICE, on_readable);
    splicer_join(splicer, near, far, NULL);
}

const struct route node_routes[] = {
    { WSI_TOKEN_GET_URI, NODE_LINK_PATH, run_attach, .takes_websocket = true },
    { 0 },
};
