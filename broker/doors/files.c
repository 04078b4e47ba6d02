#include "broker/doors/files.h"

#include <inttypes.h>

#include "broker/call.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/rpc.h"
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
    bool is_calling;
    const char *transfer_id; /* Empty for a file that came in one reply. */
    struct slice place;      /* The parameters that the URL gives, as an open object. */
    uint64_t offset, size;
    struct slice refusal; /* Of the write, kept while its transfer is removed. */
    unsigned refusal_status;
};

static void call(struct connection *connection, const char *method, struct buffer *params)
{
    BUFFER_AUTO struct buffer text = { 0 };
    emit_close(params, '}');
    rpc_open_request(&text, 1, method, buffer_slice(params));
    emit_close(&text, '}');
    connection->exchange->file->is_calling = true;
    calls_receive(&connection->peer, buffer_slice(&text));
}

static void call_on_transfer(struct connection *connection, const char *method, struct slice data)
{
    const struct file_exchange *file = connection->exchange->file;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "transferId", file->transfer_id);
    emit_number(&params, "offset", file->offset);
    if (data.data)
        emit_base64(&params, "data", data);
    call(connection, method, &params);
}

static void call_on_file(struct connection *connection, const char *method, const char *key, const char *value)
{
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_append(&params, connection->exchange->file->place);
    emit_text(&params, key, value);
    call(connection, method, &params);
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
    exchange->file = arena_zeroed(&exchange->arena, sizeof *exchange->file);
    exchange->file->place = slice_of(arena_text(&exchange->arena, buffer_slice(&params)));
    return exchange->file;
}

void files_route_get(struct connection *connection)
{
    if (begin(connection))
        call_on_file(connection, "workspace.read", "encoding", "bytes");
}

/* The first piece is empty: it checks the credential before any of the body is kept. */
void files_route_put(struct connection *connection)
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
    struct file_exchange *file = connection->exchange->file;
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

void files_route_pump(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct file_exchange *file = exchange->file;
    bool is_busy = connection_is_busy(connection);
    /* libwebsockets does not tell a paused connection of room. */
    connection_pause(connection, !is_busy && (exchange->must_pause || connection->input.size > PIECE_SIZE));
    if (!file || file->is_calling || is_busy)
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
    struct file_exchange *file = connection->exchange->file;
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
    struct file_exchange *file = connection->exchange->file;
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

static unsigned status_for(enum status reason)
{
    switch (reason) {
    case STATUS_UNAUTHORIZED:
    case STATUS_FORBIDDEN:
        return 403;
    case STATUS_NOT_FOUND:
        return 404;
    case STATUS_VERSION_CONFLICT:
    case STATUS_PATH_CONFLICT:
    case STATUS_LOCKED:
    case STATUS_LEASE_LOST:
        return 409;
    case STATUS_TOO_LARGE:
        return 413;
    case STATUS_INVALID_PARAMS:
    case STATUS_INVALID_REQUEST:
        return 400;
    default:
        return 503;
    }
}

static void keep_refusal(struct exchange *exchange, struct slice body, enum status reason)
{
    exchange->file->refusal = slice_of(arena_text(&exchange->arena, body));
    exchange->file->refusal_status = status_for(reason);
    exchange->file->step = FILE_RELEASING;
}

static unsigned give_refusal(const struct file_exchange *file, struct buffer *body)
{
    body->size = 0;
    buffer_append(body, file->refusal);
    return file->refusal_status;
}

unsigned files_route_judge(struct connection *connection, struct buffer *body)
{
    struct file_exchange *file = connection->exchange->file;
    struct rpc_message reply;
    struct error error;
    rpc_read(buffer_slice(body), &reply);
    bool is_fine = rpc_check_result(&reply, &error);
    file->is_calling = false;
    if (file->refusal_status)
        return give_refusal(file, body);
    /* Once the head has gone, a failure can only show as a body that is shorter than its stated length. */
    if (file->step == FILE_RELEASING || (file->step == FILE_READING && !is_fine))
        file->step = FILE_ENDED;
    else if (file->step == FILE_STORING && !is_fine)
        keep_refusal(connection->exchange, buffer_slice(body), error.status);
    else if (!is_fine || file->step == FILE_STORING)
        return is_fine ? 200 : status_for(error.status);
    else if (file->step != FILE_RECEIVING)
        send_piece(connection, reply.result);
    peer_set_deadline(&connection->peer, EXCHANGE_PATIENCE_MS);
    peer_request_flush(&connection->peer);
    return 0;
}
