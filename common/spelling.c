#include "common/spelling.h"

#include "common/emit.h"
#include "common/utf8.h"

void emit_spelled(struct buffer *out, const char *key, struct slice bytes)
{
    BUFFER_AUTO struct buffer text = { 0 };
    while (bytes.size) {
        char surrogate[4];
        size_t size = utf8_character_size(bytes);
        if (size)
            buffer_append_bytes(&text, bytes.data, size);
        else
            buffer_append_bytes(&text, surrogate, utf8_encode(0xdc00u | (unsigned char)bytes.data[0], surrogate));
        bytes = slice_after(bytes, size ?: 1);
    }
    emit_string(out, key, buffer_slice(&text));
}

struct slice spelling_read(struct json string, struct arena *arena)
{
    struct slice text = scan_string(string, arena);
    char *bytes = text.data ? arena_zeroed(arena, text.size + 1) : NULL;
    size_t size = 0;
    while (bytes && text.size) {
        const unsigned char *at = (const unsigned char *)text.data;
        bool is_escape = text.size >= 3 && at[0] == 0xed && (at[1] & 0xfe) == 0xb2;
        bytes[size++] = (char)(is_escape ? at[1] << 6 | (at[2] & 0x3f) : at[0]);
        text = slice_after(text, is_escape ? 3 : 1);
    }
    return (struct slice){ bytes, size };
}
