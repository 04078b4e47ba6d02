/* An uploaded form: its Content-Type on the first line, and then its body. */
#include "broker/doors/multipart.h"

#include "tests/fuzz/fuzz.h"

static bool lies_within(struct slice part, struct slice whole)
{
    return !part.size || (part.data >= whole.data && part.data + part.size <= whole.data + whole.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice body = input_of(data, size), content_type = slice_split(&body, '\n');
    struct multipart form;
    struct error error;
    if (!multipart_open(&form, content_type, body, &error))
        return 0;
    for (struct form_field field; multipart_next(&form, &field);) {
        assert(lies_within(field.name, body) && lies_within(field.file_name, body) && lies_within(field.content, body));
        assert(!memmem(field.content.data, field.content.size, form.delimiter, form.delimiter_size));
    }
    return 0;
}
