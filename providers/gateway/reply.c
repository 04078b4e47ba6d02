#include "providers/gateway/reply.h"

#include <ctype.h>

#include "providers/gateway/limits.h"

static bool is_clearing(const struct reply *reply)
{
    return reply->redactor.secrets.count > 0;
}

/* Whether libcurl will hand over the body's plain bytes, where those are needed. */
static bool has_known_codings(const struct reply *reply, struct slice headers)
{
    for (struct header header; header_next(&headers, &header);) {
        if (header_list_has(SLICE("transfer-encoding"), header.name) &&
            !header_list_has(SLICE("chunked"), header.value))
            return false;
        if (is_clearing(reply) && header_list_has(SLICE("content-encoding"), header.name) && header.value.size &&
            !header_list_has(SLICE("identity, gzip, x-gzip, deflate, br, zstd"), header.value))
            return false;
    }
    return true;
}

/* A size is kept where the body passes unchanged, since a download shows its progress by it. */
static void add_framing(struct reply *reply, struct slice headers, struct buffer *out)
{
    struct slice length = NO_SLICE;
    bool came_chunked = false;
    for (struct header header; header_next(&headers, &header);) {
        came_chunked |= header_list_has(SLICE("transfer-encoding"), header.name);
        if (header_list_has(SLICE("content-length"), header.name))
            length = header.value;
    }
    bool keeps_size = length.size && !came_chunked && !is_clearing(reply);
    reply->is_chunked = !keeps_size && !reply->has_no_body;
    reply->is_last |= reply->guest->head.is_last || !guest_has_sent_body(reply->guest);
    if (keeps_size)
        buffer_format(out, "Content-Length: %.*s\r\n", SLICE_ARGS(length));
    buffer_format(out, "%s%s\r\n", reply->is_chunked ? "Transfer-Encoding: chunked\r\n" : "",
                  reply->is_last ? "Connection: close\r\n" : "");
}

static void add_headers(struct reply *reply, struct slice status, struct slice headers, struct buffer *out)
{
    BUFFER_AUTO struct buffer lines = { 0 };
    struct slice untrue = is_clearing(reply) ? SLICE("content-encoding, accept-ranges") : NO_SLICE;
    struct header header;
    buffer_format(&lines, "%.*s\r\n", SLICE_ARGS(status));
    for (struct slice rest = headers; header_next(&rest, &header);)
        if (!header_is_for_one_hop(header.name, headers) && !header_list_has(untrue, header.name))
            buffer_format(&lines, "%.*s: %.*s\r\n", SLICE_ARGS(header.name), SLICE_ARGS(header.value));
    buffer_append_text(out, "HTTP/1.1 ");
    redactor_feed(&reply->redactor, buffer_slice(&lines), out);
    redactor_finish(&reply->redactor, out);
}

static bool send_head(struct reply *reply)
{
    struct slice headers = buffer_slice(&reply->head), status = slice_split(&headers, '\r');
    slice_split(&headers, '\n');
    slice_split(&status, ' ');
    if (slice_starts_with(status, SLICE("101")) || !has_known_codings(reply, headers)) {
        reply->problem = "it used a protocol or a coding that was not asked for";
        return false;
    }
    if (slice_starts_with(status, SLICE("1"))) {
        reply->head.size = 0; /* The final response is still to come. */
        return true;
    }
    reply->has_no_body = slice_is(reply->guest->head.method, "HEAD") || slice_starts_with(status, SLICE("204")) ||
                         slice_starts_with(status, SLICE("304"));
    BUFFER_AUTO struct buffer out = { 0 };
    add_headers(reply, status, headers, &out);
    add_framing(reply, headers, &out);
    reply->has_begun = true;
    return guest_send(reply->guest, buffer_slice(&out));
}

bool reply_add_head_line(struct reply *reply, struct slice line)
{
    if (reply->has_begun)
        return true; /* A trailer. */
    while (line.size && isspace((unsigned char)line.data[line.size - 1]))
        line.size--;
    if (!line.size)
        return send_head(reply);
    if (isblank((unsigned char)line.data[0]) && reply->head.size)
        reply->head.size -= 2; /* It continues the line before. */
    buffer_append(&reply->head, line);
    buffer_append_text(&reply->head, "\r\n");
    if (reply->head.size > GATEWAY_HEAD_SIZE_MAX)
        reply->problem = "its head is too large";
    return !reply->problem;
}

static bool send_chunk(struct reply *reply, struct slice bytes)
{
    BUFFER_AUTO struct buffer chunk = { 0 };
    buffer_format(&chunk, "%zx\r\n", bytes.size);
    buffer_append(&chunk, bytes);
    buffer_append_text(&chunk, "\r\n");
    return guest_send(reply->guest, buffer_slice(&chunk));
}

bool reply_add_body(struct reply *reply, struct slice bytes)
{
    if (!reply->has_begun || reply->has_no_body)
        return reply->has_begun;
    if (!reply->is_chunked)
        return guest_send(reply->guest, bytes);
    BUFFER_AUTO struct buffer cleared = { 0 };
    redactor_feed(&reply->redactor, bytes, &cleared);
    return !cleared.size || send_chunk(reply, buffer_slice(&cleared));
}

bool reply_finish(struct reply *reply)
{
    BUFFER_AUTO struct buffer rest = { 0 };
    redactor_finish(&reply->redactor, &rest);
    return !reply->is_chunked ||
           ((!rest.size || send_chunk(reply, buffer_slice(&rest))) && send_chunk(reply, SLICE("")));
}

void reply_fini(struct reply *reply)
{
    buffer_fini(&reply->head);
    buffer_fini(&reply->redactor.held);
}
