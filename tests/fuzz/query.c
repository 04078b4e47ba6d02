/* What the sidecar reads: a request, and Claude Code's output. */
#include "common/query.h"

#include "tests/fuzz/fuzz.h"

static void check_request(struct slice input)
{
    ARENA_AUTO struct arena arena = { 0 };
    unsigned refusal;
    struct slice body = query_find_body(input, &refusal);
    struct json request;
    struct query query;
    struct error error;
    if (refusal || !body.data || scan_document(body, &request) || !query_read(request, &query, &arena, &error))
        return;
    for (size_t index = 1; index < query.arguments.count; index++)
        assert(slice_starts_with(slice_of(query.arguments.items[index]), SLICE("--")));
}

static void check_line(struct slice line)
{
    BUFFER_AUTO struct buffer event = { 0 };
    query_translate(line, &event);
    if (!event.size)
        return;
    struct slice rest = buffer_slice(&event);
    assert(slice_starts_with(slice_split(&rest, '\n'), SLICE("event: ")));
    assert(scan_get(require_json(slice_after(slice_split(&rest, '\n'), strlen("data: "))), "type").kind == KIND_STRING);
    assert(slice_is(rest, "\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_request(input_of(data, size));
    for (struct slice rest = input_of(data, size); rest.size;)
        check_line(slice_split(&rest, '\n'));
    return 0;
}
