/* Mail as a model reads it. Every line of a sender's text is marked as quoted, so none can pass for a heading. */
#include <inttypes.h>

#include "common/emit.h"
#include "common/scan.h"
#include "session/turn.h"

/* The size of the line break that the text starts with, of any kind that Unicode has; or 0. */
static size_t break_size(struct slice text)
{
    static const char *const breaks[] = { "\r\n", "\n",   "\r",       "\v",           "\f",          "\x1c",
                                          "\x1d", "\x1e", "\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9" };
    if (text.data[0] >= ' ' && text.data[0] < 0x7f)
        return 0;
    for (size_t index = 0; index < COUNT_OF(breaks); index++)
        if (slice_starts_with(text, slice_of(breaks[index])))
            return strlen(breaks[index]);
    return 0;
}

/* A NUL would end the text early in a program's arguments. */
static void append_lines(struct buffer *out, struct slice text, const char *at_break)
{
    while (text.size) {
        size_t size = break_size(text);
        if (size)
            buffer_append_text(out, at_break);
        else
            buffer_append(out, text.data[0] ? slice_head(text, 1) : SLICE("\\0"));
        text = slice_after(text, size ?: 1);
    }
}

static void append_label(struct buffer *out, const char *before, struct slice label)
{
    BUFFER_AUTO struct buffer quoted = { 0 };
    emit_quoted(&quoted, record_text(label));
    buffer_append_text(out, before);
    append_lines(out, buffer_slice(&quoted), " ");
}

static void append_heading(struct buffer *out, const struct slot *slot)
{
    const struct message *message = slot->message;
    buffer_format(out, "[shoal] %s %" PRIu64, message->flags & FLAG_EXPECTS_REPLY ? "question" : "message", slot->id);
    if (message->flags & FLAG_SYSTEM)
        buffer_append_text(out, " from the broker");
    else
        append_label(out, " from ", message->from);
    append_label(out, message->to.size ? ", type " : " to everyone, type ", message->type);
    buffer_format(out, "%s%s:", message->flags & FLAG_STEER ? ", urgent" : "",
                  slot->deliveries > 1 ? ", which you may have had before" : "");
}

void turn_quote(const struct slot *slot, struct buffer *out)
{
    const struct message *message = slot->message;
    ARENA_AUTO struct arena arena = { 0 };
    struct json payload;
    scan_document(message->payload, &payload);
    struct slice text = payload.kind == KIND_STRING ? scan_string(payload, &arena) : message->payload;
    if (out->size)
        buffer_append_text(out, "\n\n");
    if (slice_is(message->from, ORCHESTRATOR) && slice_is(message->type, PROMPT_TYPE) && text.size &&
        !(message->flags & FLAG_EXPECTS_REPLY)) {
        append_lines(out, text, "\n");
        return;
    }
    append_heading(out, slot);
    buffer_append_text(out, "\n> ");
    append_lines(out, text, "\n> ");
}
