#include "broker/reply.h"

#include "common/emit.h"

void reply_emit_error(struct buffer *out, struct slice id, const struct error *error, struct slice details,
                      unsigned protocol)
{
    int code = status_code(error->status);
    emit_raw(out, NULL, SLICE(REPLY_START));
    emit_raw(out, NULL, id);
    buffer_format(out, ",\"error\":{\"code\":%d", code);
    emit_text(out, "message", error->text);
    /* Protocol 1 fixes the whole form of the errors that JSON-RPC defines. Only a refusal needs more than its code. */
    if (protocol >= 2 || code == status_code(STATUS_FAILED)) {
        emit_open(out, "data", '{');
        emit_text(out, "reason", status_reason(error->status));
        buffer_append(out, details);
        emit_close(out, '}');
    }
    buffer_append_text(out, "}}");
}

void reply_replace(struct slice text, const struct error *error, struct buffer *out)
{
    struct json value;
    scan_document(text, &value);
    struct json method = scan_get(value, "method");
    if (value.kind == KIND_ARRAY) {
        emit_open(out, NULL, '[');
        SCAN_EACH (entry, value)
            reply_replace(entry.value.text, error, out);
        emit_close(out, ']');
    } else if (method.kind == KIND_ABSENT) {
        reply_emit_error(out, scan_get(value, "id").text, error, NO_SLICE, 2);
    } else if (slice_starts_with(method.text, SLICE("\"topic."))) {
        /* Subscribers are only ever sent what is stored. This was merely queued behind something that is not. */
        buffer_append(out, text);
    }
}
