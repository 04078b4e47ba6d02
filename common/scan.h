/*
 * A validating JSON scanner that builds nothing: a value is the span of its own text. That is how a payload comes back
 * byte for byte, with its big integers, lone surrogate escapes and spacing.
 */
#pragma once

#include <stdint.h>

#include "common/memory.h"

enum {
    SCAN_DEPTH_MAX = 2048,
};

enum kind {
    KIND_ABSENT,
    KIND_NULL,
    KIND_BOOLEAN,
    KIND_NUMBER,
    KIND_STRING,
    KIND_ARRAY,
    KIND_OBJECT,
};

struct json {
    struct slice text; /* With a string's quotes. */
    enum kind kind;
    bool escaped; /* A string that holds a backslash. */
};

enum scan_failure {
    SCAN_FINE,
    SCAN_SYNTAX,
    SCAN_ENCODING,
    SCAN_TOO_DEEP,
};

struct scanner {
    const char *at, *end;
    unsigned depth_left;
    bool just_entered;
    enum scan_failure failure; /* The first one stays, and `at` stays on it. */
};

/* Checks a whole text. On failure `value` is absent. */
enum scan_failure scan_document(struct slice text, struct json *value);

/* One pass, steered by the caller. Each returns false on failure, and the two iterators also after the last entry. */
struct scanner scan_begin(struct slice text, unsigned depth_max);
bool scan_value(struct scanner *scanner, struct json *value);
/* Steps inside if the next value opens with `bracket`; otherwise returns false, which is no failure. */
bool scan_enter(struct scanner *scanner, char bracket);
/* After each true, the caller consumes one value. */
bool scan_next_key(struct scanner *scanner, struct json *key);
bool scan_next_element(struct scanner *scanner);
/* A key and its value in one step. */
bool scan_next_member(struct scanner *scanner, struct json *key, struct json *value);
bool scan_finish(struct scanner *scanner);

/* Does what scan_next_key would, but only if exactly `text` comes next: a key in its quotes, and the colon. */
static HOT_INLINE bool scan_take_key(struct scanner *scanner, struct slice text)
{
    size_t comma_size = !scanner->just_entered;
    if (scanner->failure || (size_t)(scanner->end - scanner->at) <= text.size || (comma_size && *scanner->at != ',') ||
        !slice_equals((struct slice){ scanner->at + comma_size, text.size }, text))
        return false;
    scanner->at += comma_size + text.size;
    scanner->just_entered = false;
    return true;
}

/* Walking a value that has been checked already. One of another kind has no entries. */
struct entries {
    struct scanner scanner;
    bool is_object, is_open;
    struct json key, value;
};

struct entries scan_entries(struct json container);
bool scan_next_entry(struct entries *entries);
#define SCAN_EACH(entry, container) for (struct entries entry = scan_entries(container); scan_next_entry(&(entry));)

size_t scan_count(struct json container);
/* Of repeated keys the last counts, as in JavaScript. */
struct json scan_get(struct json object, const char *key);
bool scan_escaped_is(struct json string, struct slice text);

static HOT_INLINE bool scan_string_is(struct json string, struct slice text)
{
    if (string.escaped)
        return scan_escaped_is(string, text);
    return string.text.size == text.size + 2 && string.kind == KIND_STRING &&
           slice_equals((struct slice){ string.text.data + 1, text.size }, text);
}
/* A string's content: borrowed from its text unless it has escapes. Absent for any other kind. */
struct slice scan_string(struct json string, struct arena *arena);
/* Always a NUL-terminated copy; "" for any other kind. */
const char *scan_text(struct json string, struct arena *arena);
/* False unless the value is a number from 0 to 2^63. A fraction is cut off. */
bool scan_unsigned(struct json number, uint64_t *out);
/* The same, with 0 for anything else. */
uint64_t scan_number(struct json number);

static inline bool scan_is_true(struct json value)
{
    return value.kind == KIND_BOOLEAN && value.text.data[0] == 't';
}

/* Whether it is ASCII text that needs no escape in a string. */
bool scan_is_plain(struct slice text);
/* The first byte of a string's content that is not plain ASCII text: the vector form and its reference. */
const char *scan_skip_plain(const char *at, const char *end);
const char *scan_skip_plain_scalar(const char *at, const char *end);
