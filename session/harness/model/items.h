/* The items of a model's response, as the Responses API has them. */
#pragma once

#include "common/buffer.h"
#include "common/scan.h"

static inline bool item_is(struct json item, const char *type)
{
    return scan_string_is(scan_get(item, "type"), slice_of(type));
}

/* Adds what is between a string's quotes, still escaped, so that a surrogate pair that came in two pieces is whole. */
static inline void append_escaped(struct buffer *out, struct json string)
{
    if (string.kind == KIND_STRING)
        buffer_append_bytes(out, string.text.data + 1, string.text.size - 2);
}

/* The same for the text of a message, or of a reasoning item. */
static inline void item_append_text(struct json item, struct buffer *out)
{
    append_escaped(out, scan_get(item, "content"));
    SCAN_EACH (part, scan_get(item, "content")) {
        append_escaped(out, scan_get(part.value, "text"));
        append_escaped(out, scan_get(part.value, "refusal"));
    }
}

/* The same for every item of a type. */
static inline void items_append_text(struct json items, const char *type, struct buffer *out)
{
    SCAN_EACH (item, items)
        if (item_is(item.value, type))
            item_append_text(item.value, out);
}

static inline bool items_have(struct json items, const char *type)
{
    SCAN_EACH (item, items)
        if (item_is(item.value, type))
            return true;
    return false;
}
