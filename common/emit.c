#include "common/emit.h"

#include "common/clock.h"
#include "common/encoding.h"
#include "common/scan.h"
#include "common/utf8.h"

static void emit_unicode_escape(struct buffer *out, unsigned unit)
{
    buffer_append_text(out, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4)
        buffer_append_byte(out, "0123456789abcdef"[unit >> shift & 15]);
}

/* Writes the character at the start of `text`, which is not plain, and returns its size. */
static size_t emit_special(struct buffer *out, struct slice text)
{
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const unsigned char *bytes = (const unsigned char *)text.data;
    const char *special = bytes[0] ? strchr(specials, bytes[0]) : NULL;
    size_t size = utf8_character_size(text);
    if (special) {
        buffer_append_byte(out, '\\');
        buffer_append_byte(out, letters[special - specials]);
    } else if (size == 1) {
        emit_unicode_escape(out, bytes[0]);
    } else if (size) {
        buffer_append_bytes(out, bytes, size);
    } else if (text.size >= 3 && bytes[0] == 0xed && bytes[1] >> 5 == 5 && bytes[2] >> 6 == 2) {
        /* A lone surrogate, which the scanner decoded from an escape. */
        emit_unicode_escape(out, 0xd000u | (bytes[1] & 0x3fu) << 6 | (bytes[2] & 0x3fu));
        return 3;
    } else {
        emit_unicode_escape(out, 0xfffd);
    }
    return size ? size : 1;
}

void emit_quoted(struct buffer *out, struct slice text)
{
    buffer_append_byte(out, '"');
    while (text.size) {
        size_t plain = (size_t)(scan_skip_plain(text.data, text.data + text.size) - text.data);
        buffer_append_bytes(out, text.data, plain);
        text = slice_after(text, plain);
        if (text.size)
            text = slice_after(text, emit_special(out, text));
    }
    buffer_append_byte(out, '"');
}

void emit_key(struct buffer *out, const char *key)
{
    size_t size = key ? strlen(key) : 0;
    char *at = buffer_reserve(out, size + 4);
    if (!at)
        return;
    if (out->size && at[-1] != '{' && at[-1] != '[' && at[-1] != ':')
        *at++ = ',';
    if (key)
        at = PUT_LITERAL(mempcpy(PUT_LITERAL(at, "\""), key, size), "\":");
    out->size = (size_t)(at - out->data);
}

char *put_digits(char *at, uint64_t number)
{
    size_t count = 1;
    for (uint64_t bound = 10; count < DIGITS_MAX && number >= bound; bound *= 10)
        count++;
    for (size_t index = count; index; number /= 10)
        at[--index] = (char)('0' + number % 10);
    return at + count;
}

void emit_digits(struct buffer *out, uint64_t number)
{
    char *at = buffer_reserve(out, DIGITS_MAX);
    if (at)
        out->size += (size_t)(put_digits(at, number) - at);
}

void emit_string(struct buffer *out, const char *key, struct slice text)
{
    emit_key(out, key);
    if (text.data)
        emit_quoted(out, text);
    else
        buffer_append_text(out, "null");
}

void emit_text(struct buffer *out, const char *key, const char *text)
{
    emit_string(out, key, slice_of(text));
}

void emit_base64(struct buffer *out, const char *key, struct slice bytes)
{
    emit_key(out, key);
    buffer_append_byte(out, '"');
    base64_encode(out, bytes);
    buffer_append_byte(out, '"');
}

void emit_string_if(struct buffer *out, const char *key, struct slice text)
{
    if (text.size)
        emit_string(out, key, text);
}

void emit_number_if(struct buffer *out, const char *key, uint64_t number)
{
    if (number)
        emit_number(out, key, number);
}

void emit_boolean(struct buffer *out, const char *key, bool value)
{
    emit_raw(out, key, value ? SLICE("true") : SLICE("false"));
}

void emit_time(struct buffer *out, const char *key, uint64_t time_ms)
{
    emit_key(out, key);
    buffer_append_byte(out, '"');
    buffer_append_bytes(out, clock_stamp(time_ms), CLOCK_STAMP_SIZE);
    buffer_append_byte(out, '"');
}

void emit_foreign_key(struct buffer *out, struct slice key)
{
    emit_key(out, NULL);
    emit_quoted(out, key);
    buffer_append_byte(out, ':');
}

void emit_open(struct buffer *out, const char *key, char bracket)
{
    emit_key(out, key);
    buffer_append_byte(out, bracket);
}

void emit_close(struct buffer *out, char bracket)
{
    buffer_append_byte(out, bracket);
}

bool emit_json_or_string(struct buffer *out, const char *key, struct slice text, struct error *error)
{
    struct json value;
    if (scan_document(text, &value) == SCAN_FINE)
        emit_raw(out, key, value.text);
    else if (utf8_is_valid(text))
        emit_string(out, key, text);
    else
        return fail(error, STATUS_INVALID_PARAMS, "the %s is not UTF-8 text; encode it, for example with base64", key);
    return true;
}

static void emit_line_break(struct buffer *out, unsigned depth)
{
    buffer_append_byte(out, '\n');
    while (depth--)
        buffer_append_text(out, "  ");
}

static void emit_value_indented(struct buffer *out, struct json value, unsigned depth)
{
    if (value.kind != KIND_ARRAY && value.kind != KIND_OBJECT) {
        buffer_append(out, value.text);
        return;
    }
    size_t count = 0;
    buffer_append_byte(out, value.text.data[0]);
    SCAN_EACH (entry, value) {
        buffer_append_text(out, count++ ? "," : "");
        emit_line_break(out, depth + 1);
        buffer_append(out, entry.key.text);
        buffer_append_text(out, entry.is_object ? ": " : "");
        emit_value_indented(out, entry.value, depth + 1);
    }
    if (count)
        emit_line_break(out, depth);
    buffer_append_byte(out, value.text.data[value.text.size - 1]);
}

void emit_indented(struct buffer *out, struct slice json)
{
    struct json value;
    scan_document(json, &value);
    emit_value_indented(out, value, 0);
}
