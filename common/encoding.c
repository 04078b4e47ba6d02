#include "common/encoding.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

static const char hex_digits[] = "0123456789abcdef";
static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void hex_encode(const void *bytes, size_t size, char *out)
{
    for (const unsigned char *byte = bytes; size--; byte++) {
        *out++ = hex_digits[*byte >> 4];
        *out++ = hex_digits[*byte & 15];
    }
    *out = '\0';
}

bool hex_decode(struct slice text, void *bytes, size_t size)
{
    unsigned char *out = bytes;
    if (text.size != 2 * size)
        return false;
    for (size_t index = 0; index < text.size; index++) {
        const char *digit = text.data[index] >= '0' ? strchr(hex_digits, text.data[index] | 0x20) : NULL;
        if (!digit)
            return false;
        out[index / 2] = (unsigned char)((index % 2 ? out[index / 2] << 4 : 0) | (digit - hex_digits));
    }
    return true;
}

bool is_hex(const char *text, size_t digits)
{
    return strspn(text, hex_digits) == digits && !text[digits];
}

void base64_encode(struct buffer *out, struct slice bytes)
{
    const unsigned char *in = (const unsigned char *)bytes.data;
    char *at = buffer_reserve(out, bytes.size / 3 * 4 + 4);
    if (!at)
        return;
    for (size_t start = 0; start < bytes.size; start += 3) {
        size_t left = bytes.size - start;
        uint32_t group =
            (uint32_t)in[start] << 16 | (left > 1 ? in[start + 1] << 8 : 0) | (left > 2 ? in[start + 2] : 0);
        *at++ = base64_digits[group >> 18];
        *at++ = base64_digits[group >> 12 & 63];
        *at++ = (char)(left > 1 ? base64_digits[group >> 6 & 63] : '=');
        *at++ = (char)(left > 2 ? base64_digits[group & 63] : '=');
    }
    out->size = (size_t)(at - out->data);
}

size_t base64_decode(struct buffer *out, struct slice text)
{
    unsigned char values[256] = { 0 }; /* One more than the digit's, so that 0 is no digit. */
    for (unsigned char value = 0; value < 64; value++)
        values[(unsigned char)base64_digits[value]] = value + 1;
    char *at = buffer_reserve(out, text.size / 4 * 3 + 3);
    size_t index = 0;
    for (uint32_t bits = 0; at && index < text.size && values[(unsigned char)text.data[index]]; index++) {
        bits = bits << 6 | (values[(unsigned char)text.data[index]] - 1u);
        if (index % 4)
            *at++ = (char)(bits >> (6 - 2 * (index % 4)));
    }
    out->size = at ? (size_t)(at - out->data) : out->size;
    return index;
}

bool base64_read(struct buffer *out, struct slice text, const char *what, struct error *error)
{
    size_t digits = base64_decode(out, text);
    return (digits % 4 != 1 && slice_starts_with(SLICE("=="), slice_after(text, digits))) ||
           fail(error, STATUS_INVALID_PARAMS, "%s is not base64", what);
}

bool random_fill(void *bytes, size_t size)
{
    return getrandom(bytes, size, 0) == (ssize_t)size;
}

void random_hex(char *out, size_t digits)
{
    unsigned char bytes[32];
    if (!random_fill(bytes, digits / 2))
        abort();
    hex_encode(bytes, digits / 2, out);
}
