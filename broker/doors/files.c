/* GET and PUT at /files: a workspace's file of any size as a plain HTTP body, one piece in memory at a time. */
#include <inttypes.h>

#include "broker/doors/exchange.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/spelling.h"
#include "common/transfer.h"

enum {
    /* Small, because the loop encodes it while every other connection waits. */
    PIECE_SIZE = 128 * 1024,
};

struct file_exchange {
    enum {
        FILE_OPENING,
        FILE_READING,
        FILE_RELEASING,
        FILE_RECEIVING,
        FILE_STORING,
        FILE_ENDED,
    } step;
    const char *transfer_id; /* Empty for a file that came in one reply. */
    struct slice place;      /* The parameters that the URL gives, as an open object. */
    uint64_t offset, size;
    struct slice refusal; /* Of the write, kept while its transfer is removed. */
    unsigned refusal_status;
};

static exchange_step on_answer;

static void call_on_transfer(struct connection *connection, const char *method, struct slice data)
{
    const struct file_exchange *file = connection->exchange->state;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "transferId", file->transfer_id);
    emit_number(&params, "offset", file->offset);
    if (data.data)
        emit_base64(&params, "data", data);
    exchange_call(connection, method, &params, on_answer);
}

static void call_on_file(struct connection *connection, const char *method, const char *key, const char *value)
{
    const struct file_exchange *file = connection->exchange->state;
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_append(&params, file->place);
    emit_text(&params, key, value);
    exchange_call(connection, method, &params, on_answer);
}

/* A value that is no number or flag stays a string, so that the method refuses it by name. */
static void emit_argument(struct buffer *params, const char *name, struct slice text, bool is_text)
{
    struct json value;
    if (!is_text && scan_document(text, &value) == SCAN_FINE)
        emit_raw(params, name, value.text);
    else
        emit_spelled(params, name, text);
}

/* A misspelt ifMatch must not turn into an unconditional write. */
static bool read_place(struct connection *connection, struct buffer *params, struct error *error)
{
    static const struct {
        const char *name;
        bool is_text;
    } known[] = { { "workspace", true }, { "path", true }, { "ref", true },  { "area", true }, { "agent", true },
                  { "lock", true },      { "ifMatch" },    { "executable" }, { "wait" } };
    struct slice argument;
    for (int index = 0; (argument = exchange_argument(connection, index)).data; index++) {
        struct slice name = slice_split(&argument, '=');
        size_t row = 0;
        while (row < COUNT_OF(known) && !slice_is(name, known[row].name))
            row++;
        if (row < COUNT_OF(known))
            emit_argument(params, known[row].name, argument, known[row].is_text);
        else if (name.size && !slice_is(name, "sessionId"))
            return fail(error, STATUS_INVALID_PARAMS, "/files takes no %.*s", SLICE_ARGS(slice_head(name, 64)));
    }
    return true;
}

static struct file_exchange *begin(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    BUFFER_AUTO struct buffer params = { 0 };
    struct error error;
    exchange_complete_claim(connection);
    emit_open(&params, NULL, '{');
    if (!read_place(connection, &params, &error)) {
        exchange_refuse(connection, 400, &error);
        return NULL;
    }
    struct file_exchange *file = exchange->state = arena_zeroed(&exchange->arena, sizeof *file);
    file->place = slice_of(arena_text(&exchange->arena, buffer_slice(&params)));
    return file;
}

static void run_get(struct connection *connection)
{
    if (begin(connection))
        call_on_file(connection, "workspace.read", "encoding", "bytes");
}

/* The first piece is empty: it checks the credential before any of the body is kept. */
static void run_put(struct connection *connection)
{
    struct file_exchange *file = begin(connection);
    if (!file)
        return;
    file->step = FILE_RECEIVING;
    file->size = connection->exchange->length;
    file->transfer_id = transfer_new_id(&connection->exchange->arena);
    call_on_transfer(connection, "transfer.write", SLICE(""));
}

static void receive_piece(struct connection *connection)
{
    struct file_exchange *file = connection->exchange->state;
    struct slice piece = slice_head(buffer_slice(&connection->input), lesser(PIECE_SIZE, file->size - file->offset));
    if (file->offset == file->size) {
        file->step = FILE_STORING;
        peer_set_deadline(&connection->peer, 0);
        call_on_file(connection, "workspace.write", "transferId", file->transfer_id);
    } else if (piece.size) {
        call_on_transfer(connection, "transfer.write", piece);
        file->offset += piece.size;
        buffer_drop_front(&connection->input, piece.size);
    }
}

static void pump(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct file_exchange *file = exchange->state;
    bool is_busy = connection_is_busy(connection);
    /* libwebsockets does not tell a paused connection of room. */
    connection_pause(connection, !is_busy && (exchange->must_pause || connection->input.size > PIECE_SIZE));
    if (!file || exchange->next_step || is_busy)
        return;
    if (file->step == FILE_RECEIVING)
        receive_piece(connection);
    else if (file->step == FILE_READING)
        call_on_transfer(connection, "transfer.read", NO_SLICE);
    else if (file->step == FILE_RELEASING)
        call_on_transfer(connection, "transfer.remove", NO_SLICE);
    else
        connection_close(connection);
}

static void write_head(struct connection *connection, struct json entry, struct buffer *out)
{
    struct file_exchange *file = connection->exchange->state;
    file->size = scan_number(scan_get(entry, "size"));
    file->transfer_id = scan_text(scan_get(entry, "transferId"), &connection->exchange->arena);
    /* Agents wrote it, so a browser must never run it. */
    buffer_format(out,
                  "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nX-Content-Type-Options: nosniff\r\n"
                  "X-Shoal-Version: %" PRIu64 "\r\nContent-Length: %" PRIu64 "\r\nConnection: close\r\n\r\n",
                  scan_number(scan_get(entry, "version")), file->size);
}

static void send_piece(struct connection *connection, struct json result)
{
    struct file_exchange *file = connection->exchange->state;
    BUFFER_AUTO struct buffer out = { 0 };
    ARENA_AUTO struct arena arena = { 0 };
    if (file->step == FILE_OPENING)
        write_head(connection, result, &out);
    size_t head_size = out.size;
    base64_decode(&out, scan_string(scan_get(result, "data"), &arena));
    file->offset += out.size - head_size;
    if (!out.size || !connection_write(connection, buffer_slice(&out)) || file->offset == file->size)
        file->step = *file->transfer_id ? FILE_RELEASING : FILE_ENDED;
    else
        file->step = FILE_READING;
}

static void keep_refusal(struct exchange *exchange, const struct answer *answer)
{
    struct file_exchange *file = exchange->state;
    file->refusal = slice_of(arena_text(&exchange->arena, answer->text));
    file->refusal_status = exchange_status_for(answer->error->status);
    file->step = FILE_RELEASING;
}

static void on_answer(struct connection *connection, const struct answer *answer)
{
    struct file_exchange *file = connection->exchange->state;
    const struct error *error = answer->error;
    peer_set_deadline(&connection->peer, EXCHANGE_PATIENCE_MS);
    peer_request_flush(&connection->peer);
    if (file->refusal_status)
        exchange_respond(connection, file->refusal_status, JSON_TYPE, file->refusal);
    /* Once the head has gone, a failure can only show as a body that is shorter than its stated length. */
    else if (file->step == FILE_RELEASING || (file->step == FILE_READING && error))
        file->step = FILE_ENDED;
    else if (file->step == FILE_STORING && error)
        keep_refusal(connection->exchange, answer);
    else if (error || file->step == FILE_STORING)
        exchange_respond(connection, error ? exchange_status_for(error->status) : 200, JSON_TYPE, answer->text);
    else if (file->step != FILE_RECEIVING)
        send_piece(connection, answer->result);
}

const struct route file_routes[] = {
    { WSI_TOKEN_GET_URI, "/files", run_get, .pump = pump },
    { WSI_TOKEN_PUT_URI, "/files", run_put, .pump = pump },
    { 0 },
};
