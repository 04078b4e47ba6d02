/* A container's log over a WebSocket: all of it so far, and then the rest as it comes. */
#include <inttypes.h>

#include "broker/agentbox/door.h"
#include "common/encoding.h"
#include "common/utf8.h"

#define REPLACEMENT "\xef\xbf\xbd"

enum {
    POLL_MS = 30000,
    CHARACTER_SIZE_MAX = 4,
};

struct tail {
    const char *name;
    uint64_t offset;
    struct redactor redactor;
    struct buffer unsent;
};

static void forget(void *state)
{
    struct tail *tail = state;
    buffer_fini(&tail->redactor.held);
    buffer_fini(&tail->unsent);
}

static bool may_be_cut_character(struct slice bytes)
{
    for (size_t index = 0; index < bytes.size && index < CHARACTER_SIZE_MAX; index++)
        if ((unsigned char)bytes.data[index] < 0x80)
            return false;
    return bytes.size < CHARACTER_SIZE_MAX;
}

/* A text frame must be UTF-8. The start of a character waits for its end. */
static void send_text(struct connection *connection, struct tail *tail, bool is_last)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct slice rest = buffer_slice(&tail->unsent);
    for (size_t size; rest.size && ((size = utf8_character_size(rest)) || is_last || !may_be_cut_character(rest));) {
        buffer_append(&text, size ? slice_head(rest, size) : SLICE(REPLACEMENT));
        rest = slice_after(rest, size ?: 1);
    }
    buffer_drop_front(&tail->unsent, tail->unsent.size - rest.size);
    if (text.size)
        exchange_write_frame(connection, OPCODE_TEXT, buffer_slice(&text));
}

static void send_piece(struct connection *connection, struct tail *tail, struct json piece)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer bytes = { 0 };
    uint64_t omitted = scan_number(scan_get(piece, "omittedBytes"));
    if (omitted)
        buffer_format(&bytes, "\n[%" PRIu64 " bytes were left out]\n", omitted);
    base64_decode(&bytes, scan_string(scan_get(piece, "data"), &arena));
    redactor_feed(&tail->redactor, buffer_slice(&bytes), &tail->unsent);
    send_text(connection, tail, false);
}

static exchange_step on_output;

static void poll_log(struct connection *connection)
{
    const struct tail *tail = connection->exchange->state;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "name", tail->name);
    emit_number(&params, "offset", tail->offset);
    emit_number(&params, "wait", POLL_MS);
    exchange_call(connection, "sandbox.logs", &params, on_output);
}

static void on_output(struct connection *connection, const struct answer *answer)
{
    struct tail *tail = connection->exchange->state;
    tail->offset = scan_number(scan_get(answer->result, "offset"));
    SCAN_EACH (entry, scan_get(answer->result, "pieces"))
        send_piece(connection, tail, entry.value);
    if (!answer->error && !scan_is_true(scan_get(answer->result, "ended"))) {
        poll_log(connection);
        return;
    }
    redactor_finish(&tail->redactor, &tail->unsent);
    send_text(connection, tail, true);
    bool has_failed = answer->error && answer->error->status != STATUS_NOT_FOUND;
    exchange_end_websocket(connection, has_failed ? CLOSE_TRY_LATER : CLOSE_NORMAL);
}

static void on_found(struct connection *connection, const struct answer *answer)
{
    struct exchange *exchange = connection->exchange;
    if (!api_check(connection, answer) || !exchange_open_websocket(connection))
        return;
    struct tail *tail = exchange->state = arena_zeroed(&exchange->arena, sizeof *tail);
    *tail = (struct tail){ api_sandbox_name(connection), .redactor.secrets = api_secrets(connection) };
    exchange->forget = forget;
    poll_log(connection);
}

void api_run_logs(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, "id", &params);
    exchange_call(connection, "container.get", &params, on_found);
}
