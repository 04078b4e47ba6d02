#include "broker/doors/rota.h"

#include "broker/doors/connection.h"

enum {
    /* Less is a few requests, or a list of acknowledgements. */
    BULK_BYTES = 4096,
    /* Requests in a turn. Short turns cost a flood about a tenth, so it has them only while somebody gains by it. */
    SHARE_ALONE = 1024,
    SHARE_IN_COMPANY = 32,
    COMPANY_MS = 100,
};

void rota_init(struct rota *rota, uv_loop_t *loop)
{
    list_init(&rota->queue);
    uv_idle_init(loop, &rota->awake);
}

static bool has_share_left(const struct rota *rota)
{
    bool has_company = uv_now(rota->awake.loop) < rota->shared_until_ms;
    return rota->request_count < (has_company ? SHARE_IN_COMPANY : SHARE_ALONE);
}

bool rota_admit(struct rota *rota, const struct connection *connection, size_t input_size)
{
    uintptr_t room = (uintptr_t)connection->peer.room;
    if (input_size >= BULK_BYTES) {
        rota->bulk_room = room;
        return list_is_empty(&rota->queue) && has_share_left(rota);
    }
    if (rota->bulk_room && rota->bulk_room != room)
        rota->shared_until_ms = uv_now(rota->awake.loop) + COMPANY_MS;
    return true;
}

/* While the handle is active, the loop polls without sleeping. */
static void on_awake(uv_idle_t *awake)
{
}

void rota_join(struct rota *rota, struct connection *connection)
{
    list_append(&rota->queue, &connection->queued);
    uv_idle_start(&rota->awake, on_awake);
}

void rota_serve(struct rota *rota)
{
    rota->request_count = 0;
    /* Not as soon as the queue empties: what the last in it did has still to be written. */
    if (list_is_empty(&rota->queue))
        uv_idle_stop(&rota->awake);
    for (struct connection *connection;
         has_share_left(rota) && (connection = LIST_FIRST_OF(&rota->queue, struct connection, queued));) {
        list_remove(&connection->queued);
        websocket_resume(connection);
    }
}

void rota_close(struct rota *rota)
{
    uv_close((uv_handle_t *)&rota->awake, NULL);
}
