#include "broker/doors/connection.h"

#include <errno.h>

/* The one place where bytes reach a socket. Leaves in `bytes` what it did not take, and asks to be told of room. */
static bool transmit(struct connection *connection, struct slice *bytes)
{
    ssize_t sent = send(lws_get_socket_fd(connection->wsi), bytes->data, bytes->size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        return false;
    *bytes = slice_after(*bytes, sent < 0 ? 0 : (size_t)sent);
    if (bytes->size)
        lws_callback_on_writable(connection->wsi);
    return true;
}

bool connection_is_busy(const struct connection *connection)
{
    return connection->unsent.size;
}

/* Not lws_write: while that holds part of a write, libwebsockets reads nothing from a raw socket, and spins. */
bool connection_write(struct connection *connection, struct slice bytes)
{
    if (!connection_is_busy(connection) && !transmit(connection, &bytes))
        return false;
    buffer_append(&connection->unsent, bytes);
    return true;
}

bool connection_write_unsent(struct connection *connection)
{
    struct slice rest = slice_after(buffer_slice(&connection->unsent), connection->unsent_from);
    if (rest.size && !transmit(connection, &rest))
        return false;
    if (!rest.size)
        buffer_fini(&connection->unsent);
    connection->unsent_from = connection->unsent.size - rest.size;
    return true;
}

void connection_end_output(struct connection *connection)
{
    shutdown(lws_get_socket_fd(connection->wsi), SHUT_WR);
}

void connection_abandon(struct connection *connection)
{
    connection->is_dead = true;
    peer_fini(&connection->peer);
    http_forget(connection);
    list_remove(&connection->queued);
}

void connection_pause(struct connection *connection, bool is_paused)
{
    if (connection->is_paused == is_paused)
        return;
    connection->is_paused = is_paused;
    lws_rx_flow_control(connection->wsi,
                        LWS_RXFLOW_REASON_USER_BOOL | LWS_RXFLOW_REASON_FLAG_PROCESS_NOW |
                            (is_paused ? LWS_RXFLOW_REASON_APPLIES_DISABLE : LWS_RXFLOW_REASON_APPLIES_ENABLE));
}

void connection_close(struct connection *connection)
{
    connection_abandon(connection);
    connection_pause(connection, false);
    lws_set_timeout(connection->wsi, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_SYNC);
}
