#include "common/fields.h"

static const struct {
    enum kind kind;
    const char *description;
} types[] = {
    [FIELD_STRING] = { KIND_STRING, "a string" },
    [FIELD_TEXT] = { KIND_STRING, "a string without NUL" },
    [FIELD_NUMBER] = { KIND_NUMBER, "a number from 0 to 2^63" },
    [FIELD_FLAG] = { KIND_BOOLEAN, "true or false" },
    [FIELD_ARRAY] = { KIND_ARRAY, "an array" },
    [FIELD_OBJECT] = { KIND_OBJECT, "an object" },
};

HOT_INLINE const struct field *fields_find(const struct field *fields, struct json key)
{
    for (const struct field *field = fields; field->name.data; field++)
        if (scan_string_is(key, field->name))
            return field;
    return NULL;
}

/* The value is of the field's kind, or absent. */
static bool convert(enum field_type type, struct json value, void *place, struct arena *arena)
{
    struct slice text;
    struct number *number = place;
    switch (type) {
    case FIELD_STRING:
        *(struct slice *)place = scan_string(value, arena);
        return true;
    case FIELD_TEXT:
        text = scan_string(value, arena);
        *(const char **)place = text.data ? arena_text(arena, text) : NULL;
        return !text.data || !memchr(text.data, '\0', text.size);
    case FIELD_NUMBER:
        *number = (struct number){ .given = value.kind != KIND_ABSENT };
        return !number->given || scan_unsigned(value, &number->value);
    case FIELD_FLAG:
        *number = (struct number){ scan_is_true(value), value.kind != KIND_ABSENT };
        return true;
    default:
        *(struct json *)place = value;
        return true;
    }
}

HOT_INLINE bool field_store(const struct field *field, struct json value, void *target, struct arena *arena,
                            struct error *error)
{
    if (field->type != FIELD_ANY && value.kind == KIND_NULL)
        value = (struct json){ 0 };
    bool fits = field->type == FIELD_ANY || value.kind == KIND_ABSENT || value.kind == types[field->type].kind;
    if (fits && convert(field->type, value, (char *)target + field->offset, arena))
        return true;
    return fail(error, STATUS_INVALID_PARAMS, "%s must be %s", field->name.data, types[field->type].description);
}

static bool is_given(const struct field *field, const void *place)
{
    switch (field->type) {
    case FIELD_STRING:
        return ((const struct slice *)place)->size;
    case FIELD_TEXT:
        return slice_of(*(const char *const *)place).size;
    case FIELD_NUMBER:
    case FIELD_FLAG:
        return ((const struct number *)place)->given;
    default:
        return ((const struct json *)place)->kind != KIND_ABSENT;
    }
}

HOT_INLINE bool fields_check_required(const struct field *fields, const void *target, struct error *error)
{
    for (const struct field *field = fields; field->name.data; field++)
        if (field->required && !is_given(field, (const char *)target + field->offset))
            return fail(error, STATUS_INVALID_PARAMS, "Missing %s", field->name.data);
    return true;
}

bool fields_read(const struct field *fields, struct json object, void *target, struct arena *arena, struct error *error)
{
    if (object.kind != KIND_OBJECT)
        return fail(error, STATUS_INVALID_PARAMS, "expected an object");
    SCAN_EACH (entry, object) {
        const struct field *field = fields_find(fields, entry.key);
        if (field && !field_store(field, entry.value, target, arena, error))
            return false;
    }
    return fields_check_required(fields, target, error);
}
