/* The query route. The request goes to the container's sidecar as an exec's input, and the response is its output. */
#include "broker/agentbox/door.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/query.h"

enum {
    INPUT_PIECE_SIZE = 128 * 1024,
    POLL_MS = 30000,
    /* The sidecar's own limit on a message, and room for what it adds. What comes out of a sandbox is not trusted. */
    EVENT_SIZE_MAX = 40 << 20,
};

struct relay {
    struct broker *broker;
    const char *id, *name, *exec_id;
    struct buffer request, response, complaint;
    struct redactor redactor;
    uint64_t offset, input_offset;
    bool is_streaming, has_last_event, has_ended;
    struct tenant tenant;
};

static void open_exec_params(const struct relay *relay, struct buffer *params)
{
    emit_open(params, NULL, '{');
    emit_text(params, "name", relay->name);
    emit_text(params, "execId", relay->exec_id);
    emit_number(params, "offset", relay->offset);
}

/* Without its exec the sidecar sees its client leave, and stops Claude Code. */
static void forget(void *state)
{
    struct relay *relay = state;
    BUFFER_AUTO struct buffer kill = { 0 }, touch = { 0 };
    if (relay->exec_id && !relay->has_ended) {
        open_exec_params(relay, &kill);
        emit_number(&kill, "signal", SIGKILL);
        exchange_call_detached(relay->broker, &relay->tenant, "sandbox.execStream", &kill);
    }
    if (relay->exec_id) {
        emit_open(&touch, NULL, '{');
        emit_text(&touch, "id", relay->id);
        exchange_call_detached(relay->broker, &relay->tenant, "container.touch", &touch);
    }
    buffer_fini(&relay->request);
    buffer_fini(&relay->response);
    buffer_fini(&relay->complaint);
    buffer_fini(&relay->redactor.held);
}

static exchange_step on_output;

static void poll_exec(struct connection *connection)
{
    const struct relay *relay = connection->exchange->state;
    struct slice unsent = slice_after(buffer_slice(&relay->request), lesser(relay->input_offset, relay->request.size));
    BUFFER_AUTO struct buffer params = { 0 };
    open_exec_params(relay, &params);
    emit_number(&params, "wait", POLL_MS);
    emit_number(&params, "inputOffset", relay->input_offset);
    emit_base64(&params, "input", slice_head(unsent, INPUT_PIECE_SIZE));
    exchange_call(connection, "sandbox.execStream", &params, on_output);
}

static void take_pieces(struct relay *relay, struct json pieces)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer bytes = { 0 };
    SCAN_EACH (entry, pieces) {
        bytes.size = 0;
        base64_decode(&bytes, scan_string(scan_get(entry.value, "data"), &arena));
        if (scan_string_is(scan_get(entry.value, "stream"), SLICE("stdout")))
            redactor_feed(&relay->redactor, buffer_slice(&bytes), &relay->response);
        else if (!relay->complaint.size)
            buffer_append(&relay->complaint, buffer_slice(&bytes));
    }
}

/* What follows the head of the sidecar's response; absent while that has not all come. */
static struct slice body_of(const struct buffer *response)
{
    struct slice all = buffer_slice(response);
    const char *end = memmem(all.data, all.size, "\r\n\r\n", 4);
    return end ? slice_after(all, (size_t)(end + 4 - all.data)) : NO_SLICE;
}

static void open_stream_if_accepted(struct connection *connection, struct relay *relay)
{
    struct slice body = body_of(&relay->response);
    if (!body.data || !slice_starts_with(buffer_slice(&relay->response), SLICE("HTTP/1.1 200 ")))
        return;
    buffer_drop_front(&relay->response, relay->response.size - body.size);
    relay->is_streaming = true;
    exchange_open_stream(connection, EVENTS_TYPE);
}

/* Only whole events, so that a keep-alive cannot land within one. None ends before `searched`. */
static void write_events(struct connection *connection, struct relay *relay, size_t searched)
{
    struct slice all = buffer_slice(&relay->response);
    size_t start = 0;
    for (const char *end; (end = memmem(all.data + searched, all.size - searched, "\n\n", 2)); start = searched) {
        searched = (size_t)(end + 2 - all.data);
        struct slice event = slice_after(all, start);
        relay->has_last_event |=
            slice_starts_with(event, SLICE("event: result\n")) || slice_starts_with(event, SLICE("event: error\n"));
        if (event.data[0] != ':')
            exchange_write(connection, slice_head(event, searched - start));
    }
    buffer_drop_front(&relay->response, start);
}

static void refuse(struct connection *connection, struct relay *relay, const char *cause)
{
    struct slice response = buffer_slice(&relay->response), body = body_of(&relay->response);
    if (body.data)
        exchange_respond(connection, slice_starts_with(response, SLICE("HTTP/1.1 4")) ? 400 : 500, TEXT_TYPE, body);
    else
        api_refuse(connection, 500, relay->complaint.size ? buffer_text(&relay->complaint) : cause);
}

/* A stream always ends with a result or an error. */
static void end(struct connection *connection, struct relay *relay, const char *cause)
{
    BUFFER_AUTO struct buffer event = { 0 };
    if (!relay->is_streaming) {
        refuse(connection, relay, cause);
        return;
    }
    if (!relay->has_last_event)
        query_add_error(cause, &event);
    exchange_write(connection, buffer_slice(&event));
    exchange_end_stream(connection);
}

static void on_output(struct connection *connection, const struct answer *answer)
{
    struct relay *relay = connection->exchange->state;
    size_t searched = relay->is_streaming && relay->response.size ? relay->response.size - 1 : 0;
    if (answer->error) {
        end(connection, relay, answer->error->text);
        return;
    }
    relay->offset = scan_number(scan_get(answer->result, "offset"));
    relay->input_offset = scan_number(scan_get(answer->result, "inputOffset"));
    relay->has_ended = scan_get(answer->result, "ending").kind;
    take_pieces(relay, scan_get(answer->result, "pieces"));
    if (relay->has_ended)
        redactor_finish(&relay->redactor, &relay->response);
    if (!relay->is_streaming)
        open_stream_if_accepted(connection, relay);
    if (relay->is_streaming)
        write_events(connection, relay, searched);
    if (relay->has_ended || relay->response.size > EVENT_SIZE_MAX)
        end(connection, relay, "the sidecar stopped in the middle of the query");
    else
        poll_exec(connection);
}

static void on_started(struct connection *connection, const struct answer *answer)
{
    struct relay *relay = connection->exchange->state;
    if (!api_check(connection, answer))
        return;
    relay->exec_id = scan_text(scan_get(answer->result, "execId"), &connection->exchange->arena);
    poll_exec(connection);
}

void api_run_query(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, NULL, &params);
    if (!api_copy_body(connection, "prompt options", &params))
        return;
    struct relay *relay = exchange->state = arena_zeroed(&exchange->arena, sizeof *relay);
    *relay = (struct relay){ .tenant = connection->peer.tenant,
                             .broker = connection->peer.broker,
                             exchange_segment(connection, "id").data,
                             api_sandbox_name(connection),
                             .redactor.secrets = api_secrets(connection) };
    exchange->forget = forget;
    buffer_format(&relay->request, "POST /query HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s}", params.size + 1,
                  buffer_text(&params));
    emit_text(&params, "id", relay->id);
    exchange_call(connection, "container.query", &params, on_started);
}
