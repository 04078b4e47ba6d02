/* The libcurl of Debian 12 has no WebSockets, so it only makes the connection: through a proxy, and with TLS. */
#include "providers/boxlite/attachment.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/frame.h"

#define SWITCHING "HTTP/1.1 101"

enum {
    HEAD_SIZE_MAX = 64 * 1024,
    MESSAGE_SIZE_MAX = 8 << 20,
    PIECE_SIZE = 64 * 1024,
    NONCE_SIZE = 16,
    CONNECT_TIMEOUT_MS = 15000,
    /* Not every step of connecting has a descriptor or a timer to wait for. */
    CONNECT_LOOK_MS = 50,
};

struct link {
    struct remote *remote;
    struct attachment attachment;
    struct buffer greeting;
    CURLM *pool;
    CURL *transfer;
    curl_socket_t socket;
};

static void queue(struct attachment *attachment, enum opcode opcode, struct slice payload)
{
    uint32_t mask = 0;
    random_fill(&mask, sizeof mask);
    frame_append_masked(&attachment->unsent, opcode, payload, mask);
}

/* Whatever the status, it is about this execution, and another may do better. */
static bool read_head(struct attachment *attachment, struct error *error)
{
    struct buffer *unread = &attachment->unread;
    const char *end = unread->size ? memmem(unread->data, unread->size, "\r\n\r\n", 4) : NULL;
    struct slice head = buffer_slice(unread);
    if (!end && unread->size <= HEAD_SIZE_MAX)
        return true;
    if (!end || !slice_starts_with(head, SLICE(SWITCHING)))
        return fail(error, STATUS_UNAVAILABLE, "BoxLite refuses to attach: %.*s",
                    SLICE_ARGS(slice_head(slice_split(&head, '\r'), 80)));
    buffer_drop_front(unread, (size_t)(end + 4 - unread->data));
    attachment->is_upgraded = true;
    return true;
}

/* The first byte of a binary message names the stream. */
static void take_message(struct attachment *attachment)
{
    struct slice message = buffer_slice(&attachment->message);
    struct json json;
    if (attachment->kind == MESSAGE_BINARY && message.size) {
        buffer_append(&attachment->output, slice_after(message, 1));
    } else if (!scan_document(message, &json) && scan_string_is(scan_get(json, "type"), SLICE("exit"))) {
        uint64_t code;
        attachment->exit_code = scan_unsigned(scan_get(json, "exit_code"), &code) && code < 256 ? (int)code : -1;
        attachment->has_ended = true;
    }
    attachment->message.size = 0;
}

static bool take_frame(struct attachment *attachment, const struct frame *frame, struct error *error)
{
    if (frame->opcode == OPCODE_CLOSE)
        return fail(error, STATUS_UNAVAILABLE, "BoxLite hangs up before the end of its command");
    if (frame->opcode == OPCODE_PING)
        queue(attachment, OPCODE_PONG, frame->payload);
    if (frame->opcode > OPCODE_BINARY)
        return true;
    if (frame->opcode != OPCODE_CONTINUATION)
        attachment->kind = frame->opcode == OPCODE_TEXT ? MESSAGE_TEXT : MESSAGE_BINARY;
    buffer_append(&attachment->message, frame->payload);
    if (frame->is_final)
        take_message(attachment);
    return attachment->message.size + attachment->output.size <= MESSAGE_SIZE_MAX ||
           fail(error, STATUS_FAILED, "the command prints too much");
}

bool attachment_read(struct attachment *attachment, struct slice bytes, struct error *error)
{
    struct buffer *unread = &attachment->unread;
    buffer_append(unread, bytes);
    if (!attachment->is_upgraded && !read_head(attachment, error))
        return false;
    for (struct frame frame; attachment->is_upgraded && !attachment->has_ended; buffer_drop_front(unread, frame.size)) {
        enum frame_result result = frame_parse(buffer_slice(unread), MESSAGE_SIZE_MAX, &frame);
        if (result != FRAME_READY)
            return result == FRAME_INCOMPLETE || fail(error, STATUS_UNAVAILABLE, "BoxLite sent a malformed frame");
        if (!take_frame(attachment, &frame, error))
            return false;
    }
    return true;
}

void attachment_fini(struct attachment *attachment)
{
    buffer_fini(&attachment->unread);
    buffer_fini(&attachment->unsent);
    buffer_fini(&attachment->message);
    buffer_fini(&attachment->output);
}

static bool fail_link(const struct link *link, CURLcode code)
{
    return code == CURLE_ABORTED_BY_CALLBACK
               ? fail(link->remote->error, STATUS_INTERRUPTED, "the call to BoxLite was cancelled")
               : fail(link->remote->error, STATUS_UNAVAILABLE, "cannot stay attached to BoxLite: %s",
                      curl_easy_strerror(code));
}

static void greet(struct link *link, const char *url)
{
    struct slice rest = slice_of(strstr(url, "://") ? strstr(url, "://") + strlen("://") : url);
    struct slice host = slice_split(&rest, '/');
    const char *key = remote_key(link->remote);
    char nonce[NONCE_SIZE] = "";
    random_fill(nonce, sizeof nonce);
    buffer_format(&link->greeting, "GET /%.*s HTTP/1.1\r\nHost: %.*s\r\n", SLICE_ARGS(rest), SLICE_ARGS(host));
    if (*key)
        buffer_format(&link->greeting, "%s%s\r\n", link->remote->vendor->key_header, key);
    buffer_append_text(&link->greeting,
                       "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ");
    base64_encode(&link->greeting, (struct slice){ nonce, sizeof nonce });
    buffer_append_text(&link->greeting, "\r\n\r\n");
}

/* The connection lasts only while its transfer is in the pool. */
static bool link_open(struct link *link, const char *url)
{
    struct curl_waitfd cancelled = { link->remote->http.cancelled, CURL_WAIT_POLLIN, 0 };
    CURL *transfer = link->transfer = curl_easy_init();
    int running = 1, queued;
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    curl_easy_setopt(transfer, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    if (variable("SSL_CERT_FILE"))
        curl_easy_setopt(transfer, CURLOPT_CAINFO, variable("SSL_CERT_FILE"));
    curl_multi_add_handle(link->pool = curl_multi_init(), transfer);
    while (!cancelled.revents && curl_multi_perform(link->pool, &running) == CURLM_OK && running)
        curl_multi_poll(link->pool, &cancelled, cancelled.fd >= 0, CONNECT_LOOK_MS, NULL);
    const CURLMsg *outcome = curl_multi_info_read(link->pool, &queued);
    CURLcode code = outcome ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
    greet(link, url);
    return !(code = code ?: curl_easy_getinfo(transfer, CURLINFO_ACTIVESOCKET, &link->socket)) || fail_link(link, code);
}

static void link_fini(struct link *link)
{
    curl_multi_remove_handle(link->pool, link->transfer);
    curl_easy_cleanup(link->transfer);
    curl_multi_cleanup(link->pool);
    buffer_fini(&link->greeting);
    attachment_fini(&link->attachment);
}

/* No frame may go before the service has answered the greeting. */
static struct buffer *due_bytes(struct link *link)
{
    return link->attachment.is_upgraded ? &link->attachment.unsent : &link->greeting;
}

/* A failure is left for reading to find, after whatever the service has said. */
static void link_write(struct link *link)
{
    struct buffer *due = due_bytes(link);
    size_t size = 0;
    CURLcode code = due->size ? curl_easy_send(link->transfer, due->data, lesser(due->size, PIECE_SIZE), &size) : 0;
    buffer_drop_front(due, !code ? size : code == CURLE_AGAIN ? 0 : due->size);
}

/* To the last byte, as poll cannot see those that TLS holds. */
static bool link_read(struct link *link, int socket)
{
    struct attachment *attachment = &link->attachment;
    char bytes[PIECE_SIZE];
    for (size_t size; !attachment->has_ended;) {
        CURLcode code = curl_easy_recv(link->transfer, bytes, sizeof bytes, &size);
        if (code || !size)
            return code == CURLE_AGAIN || fail_link(link, code ?: CURLE_RECV_ERROR);
        if (!attachment_read(attachment, (struct slice){ bytes, size }, link->remote->error))
            return false;
        if (socket >= 0 && !descriptor_write_all(socket, buffer_slice(&attachment->output)))
            return fail_link(link, CURLE_WRITE_ERROR);
        attachment->output.size = socket >= 0 ? 0 : attachment->output.size;
    }
    return true;
}

static void take_input(struct attachment *attachment, int socket)
{
    char bytes[PIECE_SIZE];
    ssize_t size = recv(socket, bytes, sizeof bytes, 0);
    if (size > 0)
        queue(attachment, OPCODE_BINARY, (struct slice){ bytes, (size_t)size });
    else
        attachment->has_ended = true;
}

static bool converse(struct link *link, int socket, uint64_t until_ms)
{
    while (!link->attachment.has_ended) {
        struct pollfd watched[] = { { link->socket, due_bytes(link)->size ? POLLIN | POLLOUT : POLLIN, 0 },
                                    { link->attachment.unsent.size ? -1 : socket, POLLIN, 0 },
                                    { link->remote->http.cancelled, POLLIN, 0 } };
        poll(watched, COUNT_OF(watched), clock_left_ms(until_ms));
        if (watched[2].revents || !clock_left_ms(until_ms))
            return fail_link(link, watched[2].revents ? CURLE_ABORTED_BY_CALLBACK : CURLE_OPERATION_TIMEDOUT);
        if (watched[1].revents)
            take_input(&link->attachment, socket);
        link_write(link);
        if (!link_read(link, socket))
            return false;
    }
    return true;
}

bool attachment_exec(struct remote *remote, const char *url, struct remote_exec *exec)
{
    __attribute__((cleanup(link_fini))) struct link link = { remote };
    for (size_t offset = 0; offset < exec->input.size; offset += PIECE_SIZE)
        queue(&link.attachment, OPCODE_BINARY, slice_head(slice_after(exec->input, offset), PIECE_SIZE));
    queue(&link.attachment, OPCODE_TEXT, SLICE("{\"type\":\"stdin_eof\"}"));
    if (!link_open(&link, url) || !converse(&link, -1, clock_steady_ms() + exec->timeout_seconds * 1000ull))
        return false;
    buffer_append(&exec->output, buffer_slice(&link.attachment.output));
    exec->exit_code = link.attachment.exit_code;
    return true;
}

bool attachment_stream(struct remote *remote, const char *url, int socket)
{
    __attribute__((cleanup(link_fini))) struct link link = { remote };
    return link_open(&link, url) && converse(&link, socket, CLOCK_NEVER);
}
