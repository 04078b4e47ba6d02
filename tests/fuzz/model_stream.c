/* A model's stream, a line an event, in either API. Whatever it holds, the items and the texts must be JSON. */
#include "session/harness/model/api.h"
#include "tests/fuzz/fuzz.h"

static void check_escaped(const struct buffer *text)
{
    BUFFER_AUTO struct buffer quoted = { 0 };
    struct json string;
    buffer_format(&quoted, "\"%.*s\"", SLICE_ARGS(buffer_slice(text)));
    assert(scan_document(buffer_slice(&quoted), &string) == SCAN_FINE);
}

static void read_stream(const struct model_api *api, struct slice input)
{
    MODEL_RESPONSE_AUTO struct model_response response = { 0 };
    struct model_stream stream = { &response };
    struct json items;
    while (input.data && !stream.is_whole && !stream.failure.status)
        api->take(&stream, slice_split(&input, '\n'));
    if (api->finish)
        api->finish(&stream);
    assert(!stream.is_whole || scan_document(buffer_slice(&response.items), &items) == SCAN_FINE);
    check_escaped(&stream.new_text);
    check_escaped(&stream.new_reasoning);
    check_escaped(&response.incomplete);
    model_stream_fini(&stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_stream(&responses_api, input_of(data, size));
    read_stream(&chat_api, input_of(data, size));
    return 0;
}
