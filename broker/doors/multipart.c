#include "broker/doors/multipart.h"

#include <strings.h>

static bool is_word(struct slice text, const char *word)
{
    text = slice_trimmed(text);
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

/* Returns what precedes the mark, and leaves what follows it in `rest`. Both are absent if it is not there. */
static struct slice take_until(struct slice *rest, struct slice mark)
{
    const char *found = rest->size ? memmem(rest->data, rest->size, mark.data, mark.size) : NULL;
    struct slice before = found ? slice_head(*rest, (size_t)(found - rest->data)) : NO_SLICE;
    *rest = found ? slice_after(*rest, before.size + mark.size) : NO_SLICE;
    return before;
}

/* From `kind; name=value; name="value"`. Browsers write a quote within a value as %22. */
static struct slice parameter_of(struct slice header, const char *wanted)
{
    for (slice_split(&header, ';'); header.data;) {
        struct slice name = slice_split(&header, '=');
        header = slice_trimmed(header);
        bool is_quoted = slice_starts_with(header, SLICE("\""));
        header = slice_after(header, is_quoted);
        struct slice value = slice_split(&header, is_quoted ? '"' : ';');
        if (is_word(name, wanted))
            return is_quoted ? value : slice_trimmed(value);
        if (is_quoted)
            slice_split(&header, ';');
    }
    return NO_SLICE;
}

bool multipart_open(struct multipart *form, struct slice content_type, struct slice body, struct error *error)
{
    struct slice boundary = parameter_of(content_type, "boundary");
    if (!is_word(slice_split(&content_type, ';'), "multipart/form-data") || !boundary.size ||
        boundary.size > BOUNDARY_SIZE_MAX)
        return fail(error, STATUS_INVALID_REQUEST, "Content-Type must be multipart/form-data, with a boundary");
    *form = (struct multipart){ "\r\n--", strlen("\r\n--") + boundary.size, body };
    slice_put(form->delimiter + strlen("\r\n--"), boundary);
    /* The first delimiter needs no line before it. */
    take_until(&form->rest, slice_after((struct slice){ form->delimiter, form->delimiter_size }, strlen("\r\n")));
    return true;
}

bool multipart_next(struct multipart *form, struct form_field *field)
{
    form->is_whole = slice_starts_with(form->rest, SLICE("--"));
    if (form->is_whole)
        return false;
    *field = (struct form_field){ .content = take_until(&form->rest,
                                                        (struct slice){ form->delimiter, form->delimiter_size }) };
    for (struct slice headers = take_until(&field->content, SLICE("\r\n\r\n")); headers.data;) {
        struct slice value = slice_split(&headers, '\n');
        if (!is_word(slice_split(&value, ':'), "Content-Disposition"))
            continue;
        field->name = parameter_of(value, "name");
        field->file_name = parameter_of(value, "filename");
    }
    return field->content.data;
}
