#include "session/harness/saying.h"

static void receive(struct saying *saying, struct slice text, struct buffer *out)
{
    size_t agreed = saying->received.size;
    buffer_append(&saying->received, text);
    struct slice ahead = slice_after(buffer_slice(&saying->shown), agreed);
    if (slice_starts_with(ahead, text))
        return;
    if (!slice_starts_with(text, ahead)) {
        buffer_append_text(out, "\n\n");
        saying->shown.size = 0;
    }
    struct slice fresh = slice_after(buffer_slice(&saying->received), saying->shown.size);
    buffer_append(out, fresh);
    buffer_append(&saying->shown, fresh);
}

void saying_take(struct saying *saying, struct json event, struct buffer *out)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice type = scan_string(scan_get(event, "type"), &arena);
    if (slice_is(type, "text_delta") || (slice_is(type, "text") && !saying->received.size))
        receive(saying, scan_string(scan_get(event, "text"), &arena), out);
    else if (slice_is(type, "retry") || slice_is(type, "resumed"))
        saying->received.size = 0;
    else if (slice_lists(SLICE("usage seen ended"), ' ', type))
        saying->received.size = saying->shown.size = 0;
}

void saying_fini(struct saying *saying)
{
    buffer_fini(&saying->shown);
    buffer_fini(&saying->received);
}
