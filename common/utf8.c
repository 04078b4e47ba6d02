#include "common/utf8.h"

size_t utf8_character_size(struct slice text)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.size < size)
        return 0;
    /* The second byte's range is what rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned second_min = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned second_max = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < second_min || bytes[1] > second_max)
        return 0;
    for (size_t index = 2; index < size; index++)
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
    return size;
}

uint32_t utf8_take(struct slice *text)
{
    const unsigned char *bytes = (const unsigned char *)text->data;
    size_t size = utf8_character_size(*text);
    uint32_t code_point = size > 1 ? bytes[0] & (0x7fU >> size) : size ? bytes[0] : 0xfffd;
    for (size_t index = 1; index < size; index++)
        code_point = code_point << 6 | (bytes[index] & 0x3fU);
    *text = slice_after(*text, size ?: 1);
    return code_point;
}

bool utf8_is_valid(struct slice text)
{
    while (text.size) {
        size_t size = utf8_character_size(text);
        if (!size)
            return false;
        text = slice_after(text, size);
    }
    return true;
}

size_t utf8_encode(uint32_t code_point, char *out)
{
    static const unsigned char leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t index = size - 1; index > 0; index--, code_point >>= 6)
        out[index] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(leads[size] | code_point);
    return size;
}

struct slice utf8_skip_mark(struct slice text)
{
    return slice_starts_with(text, SLICE("\xef\xbb\xbf")) ? slice_after(text, 3) : text;
}
