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

void base64_encode(struct buffer *out, struct slice bytes)
{
    for (size_t start = 0; start < bytes.size; start += 3) {
        size_t count = bytes.size - start < 3 ? bytes.size - start : 3;
        uint32_t group = 0;
        for (size_t index = 0; index < 3; index++)
            group = group << 8 | (index < count ? (unsigned char)bytes.data[start + index] : 0u);
        char digits[4] = { '=', '=', '=', '=' };
        for (size_t index = 0; index <= count; index++)
            digits[index] = base64_digits[group >> (18 - 6 * index) & 63];
        buffer_append_bytes(out, digits, sizeof digits);
    }
}

void base64_decode(struct buffer *out, struct slice text)
{
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t index = 0; index < text.size; index++) {
        const char *digit = text.data[index] ? strchr(base64_digits, text.data[index]) : NULL;
        if (!digit)
            return;
        bits = bits << 6 | (uint32_t)(digit - base64_digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            buffer_append_byte(out, (char)(bits >> bit_count));
        }
    }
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
