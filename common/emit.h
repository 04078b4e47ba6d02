/*
 * Writing JSON into a buffer. Each call adds one member under `key`, which must need no escaping, or one element if
 * `key` is NULL. It adds the comma itself, judging by the buffer's last byte.
 */
#pragma once

#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"

enum {
    DIGITS_MAX = 20,
};

/* For the hot path, which reserves its room once: each writes at `at`, and returns the end. */
#define PUT_LITERAL(at, literal) ((char *)mempcpy(at, "" literal, sizeof(literal) - 1))
char *put_digits(char *at, uint64_t number);

/* A quoted string and nothing else. Bytes that are not UTF-8 become U+FFFD. */
void emit_quoted(struct buffer *out, struct slice text);
void emit_digits(struct buffer *out, uint64_t number);

void emit_key(struct buffer *out, const char *key);

/* Text that is JSON already. Absent or empty gives null. */
static inline void emit_raw(struct buffer *out, const char *key, struct slice json)
{
    emit_key(out, key);
    buffer_append(out, json.size ? json : SLICE("null"));
}

static inline void emit_number(struct buffer *out, const char *key, uint64_t number)
{
    emit_key(out, key);
    emit_digits(out, number);
}

/* Absent gives null. */
void emit_string(struct buffer *out, const char *key, struct slice text);
void emit_text(struct buffer *out, const char *key, const char *text);
void emit_base64(struct buffer *out, const char *key, struct slice bytes);
/* Adds nothing for an empty value. */
void emit_string_if(struct buffer *out, const char *key, struct slice text);
void emit_number_if(struct buffer *out, const char *key, uint64_t number);
void emit_boolean(struct buffer *out, const char *key, bool value);
/* ISO 8601 in UTC, with milliseconds. */
void emit_time(struct buffer *out, const char *key, uint64_t time_ms);
/* A key from elsewhere, escaped; the value follows with a NULL key. */
void emit_foreign_key(struct buffer *out, struct slice key);
void emit_open(struct buffer *out, const char *key, char bracket);
void emit_close(struct buffer *out, char bracket);

/* What a person typed: as it stands if it is JSON, else as a string. Fails if it is not UTF-8. */
bool emit_json_or_string(struct buffer *out, const char *key, struct slice text, struct error *error);
/* Checked JSON laid out as JSON.stringify does with two spaces, keeping each string and number as written. */
void emit_indented(struct buffer *out, struct slice json);
