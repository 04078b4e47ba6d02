#include "agent-client/lib/wire.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/frame.h"

enum {
    HANDSHAKE_SIZE_MAX = 16 * 1024,
    MESSAGE_SIZE_MAX = 1 << 30,
    BUFFER_KEPT = 256 * 1024,
};

int (*wire_dial_securely)(const struct endpoint *endpoint, struct error *error);

bool endpoint_parse(const char *url, struct endpoint *endpoint, struct error *error)
{
    *endpoint = (struct endpoint){ 0 };
    struct slice rest = slice_of(url), scheme = slice_split(&rest, ':');
    bool is_unix = slice_is(scheme, "unix");
    endpoint->is_secure = slice_is(scheme, "https") || slice_is(scheme, "wss");
    if (endpoint->is_secure && !wire_dial_securely)
        return fail(error, STATUS_INVALID_PARAMS, "%s: this client has no TLS; use http:// or unix://", url);
    if ((!is_unix && !endpoint->is_secure && !slice_is(scheme, "http") && !slice_is(scheme, "ws")) ||
        !slice_starts_with(rest, SLICE("//")) || rest.size >= sizeof endpoint->path ||
        strpbrk(url, is_unix ? "\r\n" : "\r\n "))
        return fail(error, STATUS_INVALID_PARAMS, "'%s' is not a URL such as http://127.0.0.1:7462 or unix:///path",
                    url);
    rest = slice_after(rest, 2);
    if (!is_unix &&
        !address_split(slice_split(&rest, '/'), endpoint->is_secure ? "443" : "80", &endpoint->where, error))
        return false;
    snprintf(endpoint->path, sizeof endpoint->path, "%s%.*s", is_unix ? "" : "/", SLICE_ARGS(rest));
    return true;
}

static bool fail_connection(struct error *error, int cause)
{
    return fail(error, STATUS_UNAVAILABLE, "%s", cause ? strerror(cause) : "the connection was closed");
}

static void queue_handshake(struct wire *wire, const struct endpoint *endpoint)
{
    uint64_t random[3] = { clock_steady_ms(), (uintptr_t)wire, clock_wall_ms() };
    random_fill(random, sizeof random);
    wire->mask_state = random[2];
    const char *host = endpoint->where.host;
    bool is_ipv6 = strchr(host, ':');
    buffer_format(&wire->output,
                  "GET %s HTTP/1.1\r\nHost: %s%s%s:%s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ",
                  *host ? endpoint->path : "/", is_ipv6 ? "[" : "", *host ? host : "localhost", is_ipv6 ? "]" : "",
                  *host ? endpoint->where.port : "80");
    base64_encode(&wire->output, (struct slice){ (const char *)random, 16 });
    buffer_append_text(&wire->output, "\r\n\r\n");
}

static bool dial_plainly(struct wire *wire, const struct endpoint *endpoint, struct error *error)
{
    struct address address;
    bool is_unix = !endpoint->where.host[0];
    if (is_unix ? !address_of_path(endpoint->path, &address, error)
                : !address_resolve(&endpoint->where, &address, error))
        return false;
    wire->socket = socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (wire->socket >= 0 && connect(wire->socket, (struct sockaddr *)&address.storage, address.size) < 0 &&
        errno != EINPROGRESS)
        descriptor_close(&wire->socket);
    address_fini(&address);
    if (wire->socket < 0)
        return fail_connection(error, errno);
    if (!is_unix) {
        setsockopt(wire->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        setsockopt(wire->socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ 30 }, sizeof(int));
        setsockopt(wire->socket, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    }
    return true;
}

bool wire_open(struct wire *wire, const struct endpoint *endpoint, struct error *error)
{
    *wire = (struct wire){ .socket = endpoint->is_secure ? wire_dial_securely(endpoint, error) : -1 };
    if (endpoint->is_secure ? wire->socket < 0 : !dial_plainly(wire, endpoint, error))
        return false;
    queue_handshake(wire, endpoint);
    return true;
}

void wire_close(struct wire *wire)
{
    descriptor_close(&wire->socket);
    buffer_fini(&wire->input);
    buffer_fini(&wire->output);
    buffer_fini(&wire->message);
    *wire = NO_WIRE;
}

static void queue_frame(struct wire *wire, enum opcode opcode, struct slice payload)
{
    wire->mask_state = wire->mask_state * 6364136223846793005u + 1442695040888963407u;
    frame_append_masked(&wire->output, opcode, payload, (uint32_t)(wire->mask_state >> 32));
}

void wire_queue(struct wire *wire, struct slice text)
{
    queue_frame(wire, OPCODE_TEXT, text);
}

void wire_ping(struct wire *wire)
{
    if (wire->is_upgraded)
        queue_frame(wire, OPCODE_PING, NO_SLICE);
}

bool wire_write(struct wire *wire, struct error *error)
{
    if (wire->output.failed)
        return fail_connection(error, ENOMEM);
    ssize_t sent = wire->output.size ? send(wire->socket, wire->output.data, wire->output.size, MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR || fail_connection(error, errno);
    buffer_drop_front(&wire->output, (size_t)sent);
    return true;
}

bool wire_read(struct wire *wire, struct error *error)
{
    buffer_drop_front(&wire->input, wire->parsed);
    wire->parsed = 0;
    if (!wire->input.size)
        buffer_reset(&wire->input, BUFFER_KEPT);
    ssize_t size = descriptor_read_some(wire->socket, &wire->input);
    return size > 0 || (size < 0 && errno == EAGAIN) || fail_connection(error, size ? errno : 0);
}

static enum wire_event broken(struct error *error, const char *why, struct slice said)
{
    error_set(error, STATUS_UNAVAILABLE, "%s%.*s", why, SLICE_ARGS(slice_head(said, 123)));
    return WIRE_CLOSED;
}

static enum wire_event read_handshake(struct wire *wire, struct error *error)
{
    struct slice input = slice_head(buffer_slice(&wire->input), HANDSHAKE_SIZE_MAX);
    const char *end = memmem(input.data, input.size, "\r\n\r\n", 4);
    if (!end && input.size < HANDSHAKE_SIZE_MAX)
        return WIRE_NOTHING;
    if (!end || !slice_starts_with(input, SLICE("HTTP/1.1 101")))
        return broken(error, "it does not speak WebSocket: ", slice_split(&input, '\r'));
    wire->parsed = (size_t)(end + 4 - input.data);
    wire->is_upgraded = true;
    return WIRE_UPGRADED;
}

static enum wire_event take_data(struct wire *wire, const struct frame *frame, struct slice *message,
                                 struct error *error)
{
    if (wire->is_in_message != (frame->opcode == OPCODE_CONTINUATION))
        return broken(error, "it sent fragments out of order", NO_SLICE);
    *message = frame->payload;
    if (frame->is_final && !wire->is_in_message)
        return WIRE_MESSAGE;
    if (!wire->is_in_message)
        buffer_reset(&wire->message, BUFFER_KEPT);
    buffer_append(&wire->message, frame->payload);
    if (wire->message.failed || wire->message.size > MESSAGE_SIZE_MAX)
        return broken(error, "it sent a message that is too large", NO_SLICE);
    wire->is_in_message = !frame->is_final;
    *message = buffer_slice(&wire->message);
    return frame->is_final ? WIRE_MESSAGE : WIRE_NOTHING;
}

enum wire_event wire_next(struct wire *wire, struct slice *message, struct error *error)
{
    if (!wire->is_upgraded)
        return read_handshake(wire, error);
    for (enum wire_event event;;) {
        struct frame frame;
        enum frame_result result =
            frame_parse(slice_after(buffer_slice(&wire->input), wire->parsed), MESSAGE_SIZE_MAX, &frame);
        if (result != FRAME_READY)
            return result == FRAME_INCOMPLETE ? WIRE_NOTHING : broken(error, "it sent a malformed frame", NO_SLICE);
        wire->parsed += frame.size;
        if (frame.opcode == OPCODE_CLOSE)
            return broken(error,
                          "it closed the connection: ", slice_after(frame.payload, lesser(frame.payload.size, 2)));
        if (frame.opcode == OPCODE_PING)
            queue_frame(wire, OPCODE_PONG, frame.payload);
        else if (frame.opcode != OPCODE_PONG && (event = take_data(wire, &frame, message, error)))
            return event;
    }
}
