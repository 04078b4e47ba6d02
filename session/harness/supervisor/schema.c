#include "session/harness/supervisor/schema.h"

#define REFUSE(...) fail(error, STATUS_INVALID_PARAMS, __VA_ARGS__)

static bool has_type(struct json value, struct json type)
{
    static const char *const names[] = { "", "null", "boolean", "number", "string", "array", "object" };
    SCAN_EACH (entry, type)
        if (has_type(value, entry.value))
            return true;
    return scan_string_is(type, slice_of(names[value.kind])) ||
           (value.kind == KIND_NUMBER && scan_string_is(type, SLICE("integer")));
}

/* Other values than strings can be equal and spelled differently. */
static bool is_among(struct json value, struct json choices)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice text = scan_string(value, &arena);
    SCAN_EACH (entry, choices)
        if (scan_string_is(entry.value, text))
            return true;
    return value.kind != KIND_STRING || choices.kind != KIND_ARRAY;
}

static bool check_members(struct json schema, struct json object, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json properties = scan_get(schema, "properties"), required = scan_get(schema, "required");
    bool is_closed =
        slice_is(scan_get(schema, "additionalProperties").text, "false") && !scan_get(schema, "patternProperties").kind;
    SCAN_EACH (entry, required)
        if (!scan_get(object, scan_text(entry.value, &arena)).kind)
            return REFUSE("%.60s is missing", scan_text(entry.value, &arena));
    SCAN_EACH (entry, object) {
        const char *name = scan_text(entry.key, &arena);
        struct json own = scan_get(properties, name);
        bool is_left_out = entry.value.kind == KIND_NULL && !(required.kind && is_among(entry.key, required));
        if (!own.kind && is_closed)
            return REFUSE("it takes no %.60s", name);
        if (!is_left_out && !schema_check(own, entry.value, error))
            return fail_within(error, "%.60s", name);
    }
    return true;
}

static bool check_items(struct json schema, struct json array, struct error *error)
{
    uint64_t count_max;
    struct json items = scan_get(schema, "prefixItems").kind ? (struct json){ 0 } : scan_get(schema, "items");
    if (scan_unsigned(scan_get(schema, "maxItems"), &count_max) && scan_count(array) > count_max)
        return REFUSE("it may have %ju entries", (uintmax_t)count_max);
    SCAN_EACH (entry, array)
        if (!schema_check(items, entry.value, error))
            return fail_within(error, "an entry");
    return true;
}

bool schema_check(struct json schema, struct json value, struct error *error)
{
    if (schema.kind != KIND_OBJECT)
        return true;
    struct json type = scan_get(schema, "type"), choices = scan_get(schema, "enum");
    if (type.kind && !has_type(value, type))
        return REFUSE("it must be of type %.*s", SLICE_ARGS(slice_head(type.text, 100)));
    if (!is_among(value, choices))
        return REFUSE("it must be one of %.*s", SLICE_ARGS(slice_head(choices.text, 400)));
    if (value.kind == KIND_OBJECT)
        return check_members(schema, value, error);
    return value.kind != KIND_ARRAY || check_items(schema, value, error);
}
