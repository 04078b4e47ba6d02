#include "common/conduit.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "common/address.h"
#include "common/file.h"
#include "common/sandbox_files.h"

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(DESCRIPTORS_SENT_MAX * sizeof(int))];
};

struct conduit conduit_on(int socket, int cancelled, int patience_ms)
{
    return (struct conduit){ socket, cancelled, patience_ms };
}

bool conduit_connect(struct conduit *conduit, const char *path, struct error *error)
{
    struct address address;
    conduit->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_connected = conduit->socket >= 0 && address_of_path(path, &address, error) &&
                        connect(conduit->socket, (struct sockaddr *)&address.storage, address.size) == 0;
    if (!is_connected)
        error_set(error, errno == ENOENT || errno == ECONNREFUSED ? STATUS_NOT_FOUND : STATUS_FAILED,
                  "cannot reach the sandbox: %s", strerror(errno));
    if (conduit->socket >= 0)
        address_fini(&address);
    return is_connected;
}

void conduit_fini(struct conduit *conduit)
{
    descriptor_close(&conduit->socket);
    buffer_fini(&conduit->piece);
}

static bool await(const struct conduit *conduit, short events, struct error *error)
{
    struct pollfd watched[] = { { conduit->socket, events, 0 }, { conduit->cancelled, POLLIN, 0 } };
    if (poll(watched, COUNT_OF(watched), conduit->patience_ms) == 0)
        return fail(error, STATUS_TIMED_OUT, "the sandbox does not answer");
    return !watched[1].revents || fail(error, STATUS_UNAVAILABLE, "the job was cancelled");
}

static bool fail_broken(struct error *error)
{
    return fail(error, STATUS_OUTCOME_UNKNOWN, "the sandbox broke off without an answer");
}

static bool send_all(struct conduit *conduit, struct slice bytes, struct error *error)
{
    while (bytes.size) {
        if (!await(conduit, POLLOUT, error))
            return false;
        ssize_t sent = send(conduit->socket, bytes.data, bytes.size, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return conduit_receive(conduit, error) && fail_broken(error);
        bytes = slice_after(bytes, sent < 0 ? 0 : (size_t)sent);
    }
    return true;
}

bool conduit_send(struct conduit *conduit, enum conduit_kind kind, struct slice head, struct slice rest,
                  struct error *error)
{
    BUFFER_AUTO struct buffer start = { 0 };
    struct piece_header header = { kind, (uint32_t)(head.size + rest.size) };
    BUFFER_PUSH(&start, header);
    buffer_append(&start, head);
    return send_all(conduit, buffer_slice(&start), error) && send_all(conduit, rest, error);
}

static bool receive_all(struct conduit *conduit, char *bytes, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        if (!await(conduit, POLLIN, error))
            return false;
        ssize_t received = recv(conduit->socket, bytes + done, size - done, MSG_DONTWAIT);
        if (received == 0 || (received < 0 && errno != EAGAIN && errno != EINTR))
            return fail_broken(error);
        done += received < 0 ? 0 : (size_t)received;
    }
    return true;
}

bool conduit_receive(struct conduit *conduit, struct error *error)
{
    struct piece_header header;
    conduit->piece.size = 0;
    if (!receive_all(conduit, (char *)&header, sizeof header, error))
        return false;
    if (header.size > CONDUIT_PIECE_MAX)
        return fail(error, STATUS_TOO_LARGE, "the sandbox sent a piece that is too large");
    if (!receive_all(conduit, buffer_reserve(&conduit->piece, header.size), header.size, error))
        return false;
    conduit->piece.size = header.size;
    conduit->kind = (enum conduit_kind)header.stream;
    if (conduit->kind != CONDUIT_FAILURE)
        return true;
    struct slice text = buffer_slice(&conduit->piece), reason = slice_split(&text, ' ');
    return fail(error, status_from_reason(reason) ?: STATUS_FAILED, "%.*s", SLICE_ARGS(text));
}

void conduit_conclude(struct conduit *conduit, const struct error *error)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct error ignored;
    if (error)
        buffer_format(&text, "%s %s", status_reason(error->status), error->text);
    conduit_send(conduit, error ? CONDUIT_FAILURE : CONDUIT_DONE, buffer_slice(&text), NO_SLICE, &ignored);
}

bool conduit_take(const struct conduit *conduit, void *head, size_t size, struct slice *rest, struct error *error)
{
    if (conduit->piece.size < size)
        return fail(error, STATUS_FAILED, "the sandbox sent a piece that is too short");
    memcpy(head, conduit->piece.data, size);
    *rest = slice_after(buffer_slice(&conduit->piece), size);
    return true;
}

bool descriptors_send(int socket, const int *descriptors, int count)
{
    size_t size = (size_t)count * sizeof(int);
    union rights rights = { .header = {
                                .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS } };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ "", 1 }, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = CMSG_SPACE(size)
    };
    memcpy(rights.room + CMSG_LEN(0), descriptors, size);
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

int descriptors_receive(int socket, int *descriptors, int count_max)
{
    union rights rights = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
                              .msg_iovlen = 1,
                              .msg_control = &rights,
                              .msg_controllen = CMSG_LEN((size_t)count_max * sizeof(int)) };
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != 1 || rights.header.cmsg_type != SCM_RIGHTS)
        return -1;
    size_t size = rights.header.cmsg_len - CMSG_LEN(0);
    memcpy(descriptors, rights.room + CMSG_LEN(0), size);
    return (int)(size / sizeof(int));
}

int listen_at_path(const char *path, struct error *error)
{
    struct address address;
    int listener = address_of_path(path, &address, error) ? address_listen(&address) : -1;
    if (listener < 0)
        error_set(error, errno == EADDRINUSE ? STATUS_NAME_IN_USE : STATUS_FAILED, "cannot listen on %s: %s", path,
                  strerror(errno));
    address_fini(&address);
    return listener;
}
