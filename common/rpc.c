#include "common/rpc.h"

#include "common/emit.h"

void rpc_open_request(struct buffer *out, uint64_t id, const char *method, struct slice params)
{
    emit_raw(out, NULL, SLICE("{\"jsonrpc\":\"2.0\""));
    emit_number_if(out, "id", id);
    emit_text(out, "method", method);
    if (params.size)
        emit_raw(out, "params", params);
}

void rpc_read(struct slice text, struct rpc_message *message)
{
    struct scanner scanner = scan_begin(text, SCAN_DEPTH_MAX);
    struct json key, other;
    *message = (struct rpc_message){ 0 };
    if (!scan_enter(&scanner, '{'))
        return;
    while (scan_next_key(&scanner, &key))
        scan_value(&scanner, scan_string_is(key, SLICE("id"))       ? &message->id
                             : scan_string_is(key, SLICE("result")) ? &message->result
                             : scan_string_is(key, SLICE("error"))  ? &message->error
                             : scan_string_is(key, SLICE("method")) ? &message->method
                             : scan_string_is(key, SLICE("params")) ? &message->params
                                                                    : &other);
    if (!scan_finish(&scanner))
        *message = (struct rpc_message){ 0 };
}

bool rpc_check_result(const struct rpc_message *message, struct error *error)
{
    if (message->result.kind != KIND_ABSENT)
        return true;
    if (message->error.kind != KIND_OBJECT)
        return fail(error, STATUS_FAILED, "the broker's reply is not JSON-RPC");
    ARENA_AUTO struct arena arena = { 0 };
    struct slice reason = scan_string(scan_get(scan_get(message->error, "data"), "reason"), &arena);
    return fail(error, status_from_reason(reason), "%s", scan_text(scan_get(message->error, "message"), &arena));
}
