#include "providers/gateway/url.h"

#include <strings.h>

#include "common/encoding.h"
#include "common/utf8.h"
#include "providers/gateway/gateway.h"

enum {
    DECODINGS_MAX = 4,
};

bool url_is_plain(struct slice text)
{
    for (size_t index = 0; index < text.size; index++)
        if ((unsigned char)text.data[index] <= ' ' || text.data[index] == 0x7f || text.data[index] == '#')
            return false;
    return true;
}

static bool take_scheme(struct slice *text, struct slice scheme)
{
    if (text->size < scheme.size || strncasecmp(text->data, scheme.data, scheme.size) != 0)
        return false;
    *text = slice_after(*text, scheme.size);
    return true;
}

bool url_read(struct slice text, struct url *url, struct error *error)
{
    url->is_secure = take_scheme(&text, SLICE("https://"));
    if (!url->is_secure && !take_scheme(&text, SLICE("http://")))
        return fail(error, STATUS_INVALID_PARAMS, "the URL must start with https:// or http://");
    if (!url_is_plain(text))
        return fail(error, STATUS_INVALID_PARAMS, "the URL must not hold a space, a control character or '#'");
    size_t size = 0;
    while (size < text.size && !strchr("/?", text.data[size]))
        size++;
    url->authority = slice_head(text, size);
    url->rest = slice_after(text, size);
    if (memchr(text.data, '@', size))
        return fail(error, STATUS_INVALID_PARAMS, "the URL must not hold a user name or a password");
    return destination_read(url->authority, url->is_secure ? 443 : 80, &url->destination, error);
}

/* In place. Returns whether there was anything to decode. */
static bool decode_percents(struct buffer *path)
{
    size_t before = path->size;
    path->size = 0;
    for (size_t at = 0; at < before; at++) {
        char byte = path->data[at], decoded;
        if (byte == '%' && before - at > 2 && hex_decode((struct slice){ path->data + at + 1, 2 }, &decoded, 1)) {
            byte = decoded;
            at += 2;
        }
        path->data[path->size++] = byte;
    }
    return path->size < before;
}

/* Some servers take '\' for '/', cut a segment at ';', or trim its spaces. */
static bool has_dot_segment(const char *path)
{
    for (const char *at = path; (at = strpbrk(at, "/\\"));) {
        size_t size = strspn(++at, ". \t\r\n");
        if (memchr(at, '.', size) && strchr("/\\;?#", at[size]))
            return true;
    }
    return false;
}

bool url_stays_below(struct slice rest)
{
    BUFFER_AUTO struct buffer path = { 0 };
    buffer_append(&path, slice_split(&rest, '?'));
    /* Each server in a chain may decode once more. */
    for (unsigned round = 0; decode_percents(&path); round++)
        if (round == DECODINGS_MAX)
            return false;
    const char *text = buffer_text(&path);
    /* A NUL may end the path early; overlong UTF-8 and %u are further spellings of a dot; "//" may start a host. */
    return strlen(text) == path.size && utf8_is_valid(buffer_slice(&path)) && !strcasestr(text, "%u00") &&
           strspn(text, "/\\") == (path.size > 0) && !has_dot_segment(text);
}

bool gateway_check_upstream(const char *text, struct error *error)
{
    struct url url;
    if (!url_read(slice_of(text), &url, error))
        return false;
    if (memchr(url.rest.data, '?', url.rest.size))
        return fail(error, STATUS_INVALID_PARAMS, "the URL is a base for paths, so it must not have a query");
    return url_stays_below(url.rest) ||
           fail(error, STATUS_INVALID_PARAMS, "the URL's path must not start with '//' or hold a '.' or '..' segment");
}
