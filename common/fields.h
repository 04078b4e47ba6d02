/* Reading the members of a JSON object into a struct, by a table. */
#pragma once

#include "common/error.h"
#include "common/scan.h"

enum field_type {
    FIELD_STRING, /* struct slice, decoded */
    FIELD_TEXT,   /* const char *, decoded; a NUL inside is refused */
    FIELD_NUMBER, /* struct number */
    FIELD_FLAG,   /* struct number, 0 or 1 */
    FIELD_ANY,    /* struct json, as are the next two */
    FIELD_ARRAY,
    FIELD_OBJECT,
};

struct number {
    uint64_t value;
    bool given;
};

struct field {
    struct slice name; /* An absent name ends the table. */
    enum field_type type;
    size_t offset;
    bool required; /* Must be there, and a string must not be empty. */
};

/* A row's first three columns. */
#define FIELD(name, type, holder, member) { name, sizeof(name) - 1 }, type, offsetof(holder, member)

static inline uint64_t number_or(struct number number, uint64_t fallback)
{
    return number.given ? number.value : fallback;
}

/* The row for a key, or NULL. */
const struct field *fields_find(const struct field *fields, struct json key);
/* Null counts as absent, except for FIELD_ANY. */
bool field_store(const struct field *field, struct json value, void *target, struct arena *arena, struct error *error);
bool fields_check_required(const struct field *fields, const void *target, struct error *error);
/* All three over an object, into a zeroed target. Members with no row are ignored. */
bool fields_read(const struct field *fields, struct json object, void *target, struct arena *arena,
                 struct error *error);
