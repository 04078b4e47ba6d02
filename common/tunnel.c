#include "common/tunnel.h"

#include <errno.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/conduit.h"
#include "common/file.h"

enum {
    WINDOW_BYTES = 768 * 1024,
    /* An order to stop waits behind at most this much. */
    UNCONFIRMED_BYTES = 1 << 20,
    /* Only an end that keeps asking and confirms nothing gets this far. */
    UNCONFIRMED_BYTES_MAX = 64 << 20,
    PASSAGE_SIZE_MAX = 32 << 20,
    READ_SIZE = 256 * 1024,
};

struct tunnelled {
    uint32_t id;
    int socket;
    short ready;
    const char *path; /* While it is being dialled. */
    uint64_t dial_until_ms;
    struct buffer pending; /* For the socket. */
    size_t in_flight, owed;
    bool has_read_all, has_heard_end, has_written_all;
};

#define EACH_CONNECTION(each, tunnel)                                                                                  \
    for (struct tunnelled *each = BUFFER_ITEMS(&(tunnel)->connections, struct tunnelled);                              \
         each && (char *)(each) < (tunnel)->connections.data + (tunnel)->connections.size; (each)++)

static void connection_fini(struct tunnelled *connection)
{
    descriptor_close(&connection->socket);
    buffer_fini(&connection->pending);
}

void tunnel_fini(struct tunnel *tunnel)
{
    EACH_CONNECTION (connection, tunnel)
        connection_fini(connection);
    buffer_fini(&tunnel->connections);
    duplex_fini(&tunnel->duplex);
}

void tunnel_send(struct tunnel *tunnel, struct passage passage, struct slice bytes)
{
    passage.size = (uint32_t)bytes.size;
    BUFFER_PUSH(&tunnel->duplex.outgoing, passage);
    buffer_append(&tunnel->duplex.outgoing, bytes);
    tunnel->is_broken |= tunnel->duplex.outgoing.size > UNCONFIRMED_BYTES_MAX;
}

bool tunnel_has_room(const struct tunnel *tunnel)
{
    return tunnel->duplex.outgoing.size < UNCONFIRMED_BYTES;
}

static void say_closed(struct tunnel *tunnel, uint32_t id)
{
    tunnel_send(tunnel, (struct passage){ PASSAGE_END, id }, NO_SLICE);
    tunnel_send(tunnel, (struct passage){ PASSAGE_DEAF, id }, NO_SLICE);
}

void tunnel_join(struct tunnel *tunnel, uint32_t id, int socket)
{
    struct tunnelled connection = { id, socket };
    if (socket >= 0)
        BUFFER_PUSH(&tunnel->connections, connection);
    else
        say_closed(tunnel, id);
}

void tunnel_offer(struct tunnel *tunnel, int socket, struct passage passage, struct slice bytes)
{
    passage.connection = tunnel->last_id += 2;
    tunnel_send(tunnel, passage, bytes);
    tunnel_join(tunnel, passage.connection, socket);
}

static void dial(struct tunnel *tunnel, struct tunnelled *connection)
{
    struct conduit conduit = conduit_on(-1, -1, -1);
    struct error ignored;
    if (conduit_connect(&conduit, connection->path, &ignored)) {
        connection->socket = conduit.socket;
        connection->path = NULL;
        return;
    }
    conduit_fini(&conduit);
    connection->has_read_all = connection->has_written_all = !clock_left_ms(connection->dial_until_ms);
    if (connection->has_read_all)
        say_closed(tunnel, connection->id);
}

void tunnel_dial(struct tunnel *tunnel, uint32_t id, const char *path, uint64_t patience_ms)
{
    struct tunnelled connection = { id, -1, .path = path, .dial_until_ms = clock_steady_ms() + patience_ms };
    dial(tunnel, &connection);
    if (!connection.has_read_all)
        BUFFER_PUSH(&tunnel->connections, connection);
}

size_t tunnel_count_joined(const struct tunnel *tunnel)
{
    size_t count = 0;
    EACH_CONNECTION (connection, tunnel)
        count += (connection->id ^ tunnel->last_id) & 1;
    return count;
}

size_t tunnel_count_offered(const struct tunnel *tunnel)
{
    return BUFFER_COUNT(&tunnel->connections, struct tunnelled) - tunnel_count_joined(tunnel);
}

static void write_pending(struct tunnel *tunnel, struct tunnelled *connection)
{
    struct buffer *pending = &connection->pending;
    if (connection->has_written_all || connection->socket < 0)
        return;
    ssize_t size =
        pending->size ? send(connection->socket, pending->data, pending->size, MSG_NOSIGNAL | MSG_DONTWAIT) : 0;
    if (size < 0 && errno != EAGAIN) {
        connection->has_written_all = true;
        tunnel_send(tunnel, (struct passage){ PASSAGE_DEAF, connection->id }, NO_SLICE);
    } else if (size > 0) {
        buffer_drop_front(pending, (size_t)size);
        connection->owed += (size_t)size;
    }
    if (connection->owed >= WINDOW_BYTES / 4) {
        tunnel_send(tunnel, (struct passage){ PASSAGE_CREDIT, connection->id, (uint32_t)connection->owed }, NO_SLICE);
        connection->owed = 0;
    }
    if (connection->has_heard_end && !pending->size) {
        connection->has_written_all = true;
        shutdown(connection->socket, SHUT_WR);
    }
}

static bool wants_to_read(const struct tunnel *tunnel, const struct tunnelled *connection)
{
    return !connection->has_read_all && connection->in_flight < WINDOW_BYTES && tunnel_has_room(tunnel);
}

/* Until there is nothing more, so that a short answer and its end travel together. */
static void read_socket(struct tunnel *tunnel, struct tunnelled *connection)
{
    static char bytes[READ_SIZE];
    while (wants_to_read(tunnel, connection)) {
        ssize_t size =
            recv(connection->socket, bytes, lesser(sizeof bytes, WINDOW_BYTES - connection->in_flight), MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return;
        struct slice piece = { bytes, size > 0 ? (size_t)size : 0 };
        connection->in_flight += piece.size;
        connection->has_read_all = !piece.size;
        tunnel_send(tunnel, (struct passage){ piece.size ? PASSAGE_DATA : PASSAGE_END, connection->id }, piece);
    }
}

static void obey(struct tunnel *tunnel, struct tunnelled *connection, struct passage passage, struct slice bytes)
{
    if (passage.kind == PASSAGE_DATA && !connection->has_written_all) {
        tunnel->is_broken |= connection->pending.size + bytes.size > WINDOW_BYTES;
        buffer_append(&connection->pending, bytes);
    } else if (passage.kind == PASSAGE_END) {
        connection->has_heard_end = true;
    } else if (passage.kind == PASSAGE_DEAF) {
        connection->has_read_all = true;
        shutdown(connection->socket, SHUT_RD);
    } else if (passage.kind == PASSAGE_CREDIT) {
        connection->in_flight -= lesser(connection->in_flight, passage.number);
    }
    write_pending(tunnel, connection);
}

static bool take_passage(struct tunnel *tunnel, struct passage *passage, struct slice *bytes)
{
    struct slice rest = slice_after(buffer_slice(&tunnel->duplex.incoming), tunnel->taken);
    if (tunnel->is_broken || rest.size < sizeof *passage)
        return false;
    memcpy(passage, rest.data, sizeof *passage);
    *bytes = slice_head(slice_after(rest, sizeof *passage), passage->size);
    tunnel->is_broken = passage->size > PASSAGE_SIZE_MAX;
    if (bytes->size < passage->size)
        return false;
    tunnel->taken += sizeof *passage + bytes->size;
    return true;
}

static void drop_finished(struct tunnel *tunnel)
{
    struct tunnelled *all = BUFFER_ITEMS(&tunnel->connections, struct tunnelled);
    size_t kept = 0;
    EACH_CONNECTION (connection, tunnel)
        if (connection->has_read_all && connection->has_written_all)
            connection_fini(connection);
        else
            all[kept++] = *connection;
    tunnel->connections.size = kept * sizeof *all;
}

bool tunnel_next(struct tunnel *tunnel, struct passage *passage, struct slice *bytes)
{
    while (take_passage(tunnel, passage, bytes)) {
        if (passage->kind >= PASSAGE_FIRST_OWN)
            return true;
        EACH_CONNECTION (connection, tunnel)
            if (connection->id == passage->connection)
                obey(tunnel, connection, *passage, *bytes);
    }
    if (tunnel->taken)
        buffer_drop_front(&tunnel->duplex.incoming, tunnel->taken);
    tunnel->taken = 0;
    drop_finished(tunnel);
    return false;
}

void tunnel_wait(struct tunnel *tunnel, struct pollfd *others, size_t count, int timeout_ms)
{
    BUFFER_AUTO struct buffer list = { 0 };
    buffer_append_bytes(&list, others, count * sizeof *others);
    EACH_CONNECTION (connection, tunnel) {
        short events = (short)((wants_to_read(tunnel, connection) ? POLLIN : 0) |
                               (connection->pending.size && !connection->has_written_all ? POLLOUT : 0));
        struct pollfd watched = { events ? connection->socket : -1, events, 0 };
        BUFFER_PUSH(&list, watched);
    }
    struct pollfd *all = BUFFER_ITEMS(&list, struct pollfd);
    poll(all, BUFFER_COUNT(&list, struct pollfd), timeout_ms);
    for (size_t index = 0; index < count; index++)
        others[index].revents = all[index].revents;
    EACH_CONNECTION (connection, tunnel)
        connection->ready = all[count++].revents;
}

void tunnel_move(struct tunnel *tunnel)
{
    EACH_CONNECTION (connection, tunnel) {
        if (connection->path)
            dial(tunnel, connection);
        write_pending(tunnel, connection);
        if (connection->ready)
            read_socket(tunnel, connection);
        connection->ready = 0;
    }
    drop_finished(tunnel);
}
