#include "common/sse.h"

#define BYTE_ORDER_MARK SLICE("\xEF\xBB\xBF")

static void take_field(struct sse_reader *reader, struct slice value)
{
    struct slice field = slice_split(&value, ':');
    value = slice_after(value, slice_starts_with(value, SLICE(" ")));
    struct buffer *place = slice_is(field, "event") ? &reader->name : slice_is(field, "id") ? &reader->id : NULL;
    if (place) {
        place->size = 0;
        buffer_append(place, value);
    } else if (slice_is(field, "data")) {
        buffer_append(&reader->data, slice_head(SLICE("\n"), reader->has_data));
        buffer_append(&reader->data, value);
        reader->has_data = true;
    }
}

static void end_line(struct sse_reader *reader)
{
    struct slice line = buffer_slice(&reader->line);
    if (!reader->has_begun && slice_starts_with(line, BYTE_ORDER_MARK))
        line = slice_after(line, BYTE_ORDER_MARK.size);
    if (line.size)
        take_field(reader, line);
    else if (reader->has_data)
        reader->is_given = true;
    else
        reader->name.size = 0;
    reader->has_begun = true;
    reader->line.size = 0;
}

bool sse_next(struct sse_reader *reader, struct slice *input)
{
    if (reader->is_given) {
        reader->name.size = reader->data.size = 0;
        reader->is_given = reader->has_data = false;
    }
    for (; input->size && !reader->is_given && !reader->is_too_large; *input = slice_after(*input, 1)) {
        char byte = input->data[0];
        if (byte != '\r' && byte != '\n')
            buffer_append_byte(&reader->line, byte);
        else if (byte == '\r' || !reader->is_after_return)
            end_line(reader);
        reader->is_after_return = byte == '\r';
        reader->is_too_large = reader->line.size + reader->data.size > SSE_EVENT_SIZE_MAX;
    }
    return reader->is_given;
}

void sse_fini(struct sse_reader *reader)
{
    buffer_fini(&reader->name);
    buffer_fini(&reader->data);
    buffer_fini(&reader->id);
    buffer_fini(&reader->line);
    *reader = (struct sse_reader){ 0 };
}
