#include "broker/doors/connection.h"

bool connection_is_busy(const struct connection *connection)
{
    return lws_partial_buffered(connection->wsi);
}

bool connection_write(struct connection *connection, struct slice bytes)
{
    return lws_write(connection->wsi, (unsigned char *)bytes.data, bytes.size, LWS_WRITE_RAW) >= 0;
}

void connection_abandon(struct connection *connection)
{
    connection->is_dead = true;
    peer_fini(&connection->peer);
    http_forget(connection);
    buffer_fini(&connection->backlog);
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
    /* Otherwise libwebsockets would wait for a reader that is not reading. */
    if (connection_is_busy(connection))
        shutdown(lws_get_socket_fd(connection->wsi), SHUT_RDWR);
    lws_set_timeout(connection->wsi, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_SYNC);
}
