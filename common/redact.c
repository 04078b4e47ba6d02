#include "common/redact.h"

#include "common/emit.h"

/* The size of the longest secret at the start of `rest`, or 0. It may be too soon to tell, unless the text ends here.
 */
static size_t match(struct words secrets, struct slice rest, bool *is_undecided)
{
    size_t longest = 0;
    for (size_t index = 0; index < secrets.count; index++) {
        struct slice secret = slice_of(secrets.items[index]);
        if (slice_starts_with(rest, secret))
            longest = secret.size > longest ? secret.size : longest;
        else
            *is_undecided |= slice_starts_with(secret, rest);
    }
    return longest;
}

/* Returns how much of the text it has dealt with. */
static size_t replace(struct words secrets, struct slice text, bool is_whole, struct buffer *out)
{
    bool may_start[256] = { false };
    for (size_t index = 0; index < secrets.count; index++)
        may_start[(unsigned char)secrets.items[index][0]] = true;
    size_t copied = 0, at = secrets.count ? 0 : text.size;
    while (at < text.size) {
        bool is_undecided = false;
        size_t size =
            may_start[(unsigned char)text.data[at]] ? match(secrets, slice_after(text, at), &is_undecided) : 0;
        if (is_undecided && !is_whole)
            break;
        if (size) {
            buffer_append(out, slice_after(slice_head(text, at), copied));
            buffer_append_text(out, REDACTED);
            copied = at + size;
        }
        at += size ?: 1;
    }
    buffer_append(out, slice_after(slice_head(text, at), copied));
    return at;
}

void redactor_feed(struct redactor *redactor, struct slice bytes, struct buffer *out)
{
    struct buffer *held = &redactor->held;
    if (!held->size) {
        buffer_append(held, slice_after(bytes, replace(redactor->secrets, bytes, false, out)));
        return;
    }
    buffer_append(held, bytes);
    buffer_drop_front(held, replace(redactor->secrets, buffer_slice(held), false, out));
}

void redactor_finish(struct redactor *redactor, struct buffer *out)
{
    replace(redactor->secrets, buffer_slice(&redactor->held), true, out);
    buffer_fini(&redactor->held);
}

static struct slice keep_if_changed(const struct buffer *result, struct slice input, struct arena *arena)
{
    return slice_equals(buffer_slice(result), input)
               ? input
               : (struct slice){ arena_text(arena, buffer_slice(result)), result->size };
}

struct slice redact_text(struct words secrets, struct slice text, struct arena *arena)
{
    BUFFER_AUTO struct buffer out = { 0 };
    replace(secrets, text, true, &out);
    return keep_if_changed(&out, text, arena);
}

struct slice redact_json(struct words secrets, struct slice json, struct arena *arena)
{
    BUFFER_AUTO struct buffer out = { 0 };
    for (struct slice rest = json; rest.size;) {
        struct scanner scanner = scan_begin(rest, 1);
        struct json token = { slice_head(rest, 1) };
        if (strchr("\"-0123456789", rest.data[0]) && !scan_value(&scanner, &token))
            return json;
        struct slice plain = token.kind == KIND_STRING ? scan_string(token, arena) : token.text;
        struct slice redacted = token.kind ? redact_text(secrets, plain, arena) : plain;
        if (redacted.data == plain.data)
            buffer_append(&out, token.text);
        else
            emit_quoted(&out, redacted);
        rest = slice_after(rest, token.text.size);
    }
    return keep_if_changed(&out, json, arena);
}
