#include "providers/gateway/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "providers/gateway/activity.h"
#include "providers/gateway/limits.h"

struct flow {
    int from, to;
    struct buffer *held;
    bool has_ended;
};

/* Moves one piece as far as it goes without waiting. False if the source failed. */
static bool advance(struct flow *flow)
{
    if (!flow->has_ended && !flow->held->size) {
        ssize_t size = recv(flow->from, buffer_reserve(flow->held, GATEWAY_PIECE_SIZE), GATEWAY_PIECE_SIZE, 0);
        if (size < 0)
            return errno == EAGAIN;
        flow->held->size = (size_t)size;
        flow->has_ended = !size;
        if (flow->has_ended)
            shutdown(flow->to, SHUT_WR);
    }
    if (flow->has_ended)
        return true;
    ssize_t sent = send(flow->to, flow->held->data, flow->held->size, MSG_NOSIGNAL);
    if (sent > 0) {
        buffer_drop_front(flow->held, (size_t)sent);
        activity_note();
    }
    /* A side that takes no more may still have said why, so the other flow goes on. */
    flow->has_ended = sent < 0 && errno != EAGAIN;
    return true;
}

static struct pollfd need_of(const struct flow *flow)
{
    if (flow->has_ended)
        return (struct pollfd){ -1 };
    return flow->held->size ? (struct pollfd){ flow->to, POLLOUT } : (struct pollfd){ flow->from, POLLIN };
}

void tunnel_carry(struct guest *guest, int server)
{
    BUFFER_AUTO struct buffer answer = { 0 };
    buffer_append_text(&answer, "HTTP/1.1 200 Connection established\r\n\r\n");
    struct flow out = { guest->socket, server, &guest->input }, in = { server, guest->socket, &answer };
    while (advance(&in) && advance(&out) && !(in.has_ended && out.has_ended))
        if (poll((struct pollfd[]){ need_of(&in), need_of(&out) }, 2, GATEWAY_SILENCE_MS) == 0)
            return;
}
