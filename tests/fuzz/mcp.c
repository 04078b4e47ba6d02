/* An MCP message on the first line, and on each further line what the broker answers to the tool's next step. */
#include "agent-client/mcp/request.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = input_of(data, size);
    struct tool_setting setting = { "ann", .is_driven = size % 8 == 0, .lease_ms = 1, .wait_max_ms = 1000 };
    struct mcp_request request;
    if (mcp_request_read(&request, slice_split(&input, '\n'), &setting))
        mcp_request_start(&request);
    while (request.call.step) {
        struct json result;
        assert(require_json(buffer_slice(&request.call.params)).kind == KIND_OBJECT);
        bool has_result = input.size && scan_document(slice_split(&input, '\n'), &result) == SCAN_FINE;
        mcp_request_advance(&request, has_result ? result : (struct json){ 0 },
                            has_result ? NULL : &(struct error){ STATUS_UNAVAILABLE, "gone" });
    }
    /* Every request is answered, on one line. */
    struct slice reply = buffer_slice(&request.reply);
    assert(reply.size || !request.id.kind);
    assert(!reply.size || (require_json(reply).kind == KIND_OBJECT && !memchr(reply.data, '\n', reply.size)));
    mcp_request_fini(&request);
    return 0;
}
