#include "providers/services/carry.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include "providers/gateway/activity.h"
#include "providers/gateway/limits.h"

struct end {
    int socket; /* Non-blocking. */
    SSL *tls;
    int needs; /* The events of poll(2) without which it cannot go on. */
};

/* The bytes that were moved; 0 if it has to wait, and -1 once it has closed. */
static ssize_t move(struct end *end, char *bytes, size_t size, bool is_sending)
{
    if (end->tls) {
        ERR_clear_error();
        int moved = is_sending ? SSL_write(end->tls, bytes, (int)size) : SSL_read(end->tls, bytes, (int)size);
        int outcome = SSL_get_error(end->tls, moved);
        end->needs |= outcome == SSL_ERROR_WANT_READ ? POLLIN : outcome == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
        return moved > 0 ? moved : outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE ? 0 : -1;
    }
    ssize_t moved = is_sending ? send(end->socket, bytes, size, MSG_NOSIGNAL) : recv(end->socket, bytes, size, 0);
    if (moved >= 0 || errno != EAGAIN)
        return moved > 0 ? moved : -1;
    end->needs |= is_sending ? POLLOUT : POLLIN;
    return 0;
}

/* One step of one direction, with a result like that of move. */
static ssize_t advance(struct end *from, struct end *to, struct buffer *held)
{
    if (!held->size) {
        ssize_t received = move(from, buffer_reserve(held, GATEWAY_PIECE_SIZE), GATEWAY_PIECE_SIZE, false);
        held->size = received > 0 ? (size_t)received : 0;
        return received;
    }
    ssize_t sent = move(to, held->data, held->size, true);
    if (sent > 0) {
        buffer_drop_front(held, (size_t)sent);
        activity_note();
    }
    return sent;
}

/* There is no limit on silence: a pool's connections and a LISTEN may be idle all night. */
void carry_session(struct guest *guest, PGconn *connection)
{
    BUFFER_AUTO struct buffer answer = { 0 };
    for (ssize_t out = 0, in = 0; out >= 0 && in >= 0;) {
        struct end client = { guest->socket }, server = { PQsocket(connection), PQsslStruct(connection, "OpenSSL") };
        out = advance(&client, &server, &guest->input);
        in = advance(&server, &client, &answer);
        if (!out && !in)
            poll((struct pollfd[]){ { client.needs ? client.socket : -1, (short)client.needs },
                                    { server.needs ? server.socket : -1, (short)server.needs } },
                 2, -1);
    }
    /* libpq's farewell must not be taken for the rest of a message that the client left unfinished. */
    shutdown(PQsocket(connection), SHUT_WR);
}
