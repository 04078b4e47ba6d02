#include "providers/gateway/guest.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"
#include "providers/gateway/activity.h"
#include "providers/gateway/limits.h"

bool guest_receive(struct guest *guest)
{
    ssize_t size = recv(guest->socket, buffer_reserve(&guest->input, GATEWAY_PIECE_SIZE), GATEWAY_PIECE_SIZE, 0);
    guest->input.size += size > 0 ? (size_t)size : 0;
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static bool receive_by(struct guest *guest, uint64_t deadline_ms)
{
    int left_ms = clock_left_ms(deadline_ms);
    return left_ms && poll(&(struct pollfd){ guest->socket, POLLIN }, 1, left_ms) > 0 && guest_receive(guest);
}

static bool refuse_head(struct guest *guest, const struct error *error)
{
    bool is_large = error->status == STATUS_TOO_LARGE;
    return guest_refuse(guest, is_large ? "431 Request Header Fields Too Large" : "400 Bad Request", error->text);
}

/* Returns the head's size, or 0. */
static size_t await_head(struct guest *guest)
{
    uint64_t deadline_ms = clock_steady_ms() + GATEWAY_SETUP_MS;
    size_t size;
    while (!(size = head_measure(slice_head(buffer_slice(&guest->input), GATEWAY_HEAD_SIZE_MAX)))) {
        if (guest->input.size >= GATEWAY_HEAD_SIZE_MAX) {
            struct error error;
            error_set(&error, STATUS_TOO_LARGE, "a request's head may have %d bytes", GATEWAY_HEAD_SIZE_MAX);
            return refuse_head(guest, &error);
        }
        if (!receive_by(guest, deadline_ms))
            return guest->input.size && guest_refuse(guest, "408 Request Timeout", "the request's head did not end");
    }
    return size;
}

bool guest_read_head(struct guest *guest)
{
    guest->head = (struct head){ 0 };
    size_t size = await_head(guest);
    if (!size)
        return false;
    buffer_reset(&guest->head_text, GATEWAY_PIECE_SIZE);
    buffer_append_bytes(&guest->head_text, guest->input.data, size);
    buffer_drop_front(&guest->input, size);
    struct error error;
    if (!head_read(buffer_slice(&guest->head_text), &guest->head, &error))
        return refuse_head(guest, &error);
    guest->body_left = guest->head.body_size;
    guest->chunked = (struct chunked){ 0 };
    return true;
}

bool guest_take_body(struct guest *guest, size_t size_max, struct buffer *out)
{
    struct slice piece = slice_head(buffer_slice(&guest->input), size_max);
    if (guest->head.is_chunked) {
        piece.size = chunked_feed(&guest->chunked, piece, out);
    } else {
        piece.size = lesser(piece.size, guest->body_left);
        guest->body_left -= piece.size;
        buffer_append(out, piece);
    }
    buffer_drop_front(&guest->input, piece.size);
    return guest->chunked.state != CHUNKED_INVALID;
}

bool guest_has_sent_body(const struct guest *guest)
{
    return guest->head.is_chunked ? guest->chunked.state == CHUNKED_DONE : !guest->body_left;
}

bool guest_send(struct guest *guest, struct slice bytes)
{
    for (uint64_t deadline_ms = clock_steady_ms() + GATEWAY_SILENCE_MS; bytes.size;) {
        ssize_t sent = send(guest->socket, bytes.data, bytes.size, MSG_NOSIGNAL);
        if (sent >= 0)
            bytes = slice_after(bytes, (size_t)sent);
        else if (errno != EAGAIN || !clock_left_ms(deadline_ms))
            return false;
        else if (poll(&(struct pollfd){ guest->socket, POLLOUT }, 1, ACTIVITY_TICK_MS) >= 0)
            activity_note();
    }
    return true;
}

bool guest_refuse(struct guest *guest, const char *status, const char *sentence)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *body = arena_format(&arena, "shoal: %s\n", sentence);
    guest_send(guest, slice_of(arena_format(&arena,
                                            "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
                                            "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                                            status, strlen(body), slice_is(guest->head.method, "HEAD") ? "" : body)));
    return false;
}

void guest_close(struct guest *guest, uint64_t patience_ms)
{
    /* Closing with input unread would reset the connection, and could take the answer with it. */
    shutdown(guest->socket, SHUT_WR);
    guest_receive(guest);
    for (uint64_t deadline_ms = clock_steady_ms() + patience_ms; receive_by(guest, deadline_ms);)
        guest->input.size = 0;
    descriptor_close(&guest->socket);
    buffer_fini(&guest->input);
    buffer_fini(&guest->head_text);
}
