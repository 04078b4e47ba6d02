#include "providers/gateway/head.h"

#include <ctype.h>
#include <strings.h>

#include "providers/gateway/limits.h"
#include "providers/gateway/url.h"

enum {
    LENGTH_DIGITS_MAX = 18,
};

static struct slice take_line(struct slice *rest)
{
    struct slice line = slice_split(rest, '\n');
    line.size -= line.size && line.data[line.size - 1] == '\r';
    return line;
}

static struct slice trim(struct slice text)
{
    while (text.size && isblank((unsigned char)text.data[0]))
        text = slice_after(text, 1);
    while (text.size && isblank((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

static bool is_same_word(struct slice left, struct slice right)
{
    return left.size && left.size == right.size && strncasecmp(left.data, right.data, left.size) == 0;
}

bool header_next(struct slice *rest, struct header *header)
{
    struct slice line = take_line(rest);
    if (!line.size)
        return false;
    header->name = slice_split(&line, ':');
    header->value = trim(line);
    return true;
}

bool header_list_has(struct slice list, struct slice word)
{
    while (list.data)
        if (is_same_word(trim(slice_split(&list, ',')), word))
            return true;
    return false;
}

bool header_is_for_one_hop(struct slice name, struct slice headers)
{
    for (struct header header; header_next(&headers, &header);)
        if (is_same_word(header.name, SLICE("connection")) && header_list_has(header.value, name))
            return true;
    return header_list_has(SLICE("connection, content-length, expect, keep-alive, proxy-authenticate, "
                                 "proxy-authorization, proxy-connection, te, trailer, transfer-encoding, upgrade"),
                           name);
}

size_t head_measure(struct slice input)
{
    struct slice rest = input;
    while (take_line(&rest).size)
        continue;
    return rest.data ? input.size - rest.size : 0;
}

static bool is_token(struct slice text)
{
    for (size_t index = 0; index < text.size; index++)
        if (!isgraph((unsigned char)text.data[index]) || strchr("\"(),/:;<=>?@[\\]{}", text.data[index]))
            return false;
    return text.size > 0;
}

static bool is_value(struct slice text)
{
    for (size_t index = 0; index < text.size; index++)
        if (iscntrl((unsigned char)text.data[index]) && text.data[index] != '\t')
            return false;
    return text.data != NULL;
}

static bool read_length(struct slice digits, uint64_t *length)
{
    for (size_t index = 0; index < digits.size; index++) {
        if (!isdigit((unsigned char)digits.data[index]) || index == LENGTH_DIGITS_MAX)
            return false;
        *length = *length * 10 + (uint64_t)(digits.data[index] - '0');
    }
    return digits.size > 0;
}

static bool read_header(struct header header, struct head *head, struct error *error)
{
    if (!is_token(header.name) || !is_value(header.value))
        return fail(error, STATUS_INVALID_REQUEST, "a header is not NAME: VALUE on one line");
    head->is_last |= is_same_word(header.name, SLICE("connection")) && header_list_has(header.value, SLICE("close"));
    head->expects_continue |= is_same_word(header.name, SLICE("expect"));
    bool is_length = is_same_word(header.name, SLICE("content-length"));
    if (!is_length && !is_same_word(header.name, SLICE("transfer-encoding")))
        return true;
    if (head->is_sized || head->is_chunked ||
        !(is_length ? read_length(header.value, &head->body_size) : is_same_word(header.value, SLICE("chunked"))))
        return fail(error, STATUS_INVALID_REQUEST, "a body needs either one Content-Length or the chunked coding");
    head->is_sized = is_length;
    head->is_chunked = !is_length;
    return true;
}

bool head_read(struct slice text, struct head *head, struct error *error)
{
    struct slice line = take_line(&text);
    *head = (struct head){ .headers = text };
    head->method = slice_split(&line, ' ');
    head->target = slice_split(&line, ' ');
    head->is_http_1_0 = slice_is(line, "HTTP/1.0");
    if (!is_token(head->method) || !head->target.size || !url_is_plain(head->target) ||
        !(head->is_http_1_0 || slice_is(line, "HTTP/1.1")))
        return fail(error, STATUS_INVALID_REQUEST, "the first line is not METHOD TARGET HTTP/1.1");
    size_t count = 0;
    for (struct header header; header_next(&text, &header);) {
        if (++count > GATEWAY_HEADERS_MAX)
            return fail(error, STATUS_TOO_LARGE, "a request may have %d headers", GATEWAY_HEADERS_MAX);
        if (!read_header(header, head, error))
            return false;
    }
    return true;
}
