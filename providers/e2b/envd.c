#include "providers/e2b/envd.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>

#include "common/encoding.h"
#include "common/file.h"

enum {
    FRAME_HEADER_SIZE = 5,
    FRAME_SIZE_MAX = 8 << 20,
    OUTPUT_SIZE_MAX = 8 << 20,
    FLAG_TRAILER = 2,
    FEED_SIZE = 1 << 20,
};

static bool send_to_envd(struct remote *remote, const char *path, const char *type, struct http_request request)
{
    struct arena *arena = remote->arena;
    const char *token = scan_text(scan_get(remote->facts, "token"), arena);
    const char *const headers[] = { arena_format(arena, "Content-Type: %s", type),
                                    arena_format(arena, "E2b-Sandbox-Id: %s", remote->id),
                                    arena_format(arena, "E2b-Sandbox-Port: %d", ENVD_PORT),
                                    "Connect-Protocol-Version: 1",
                                    "Keepalive-Ping-Interval: 30",
                                    "Authorization: Basic cm9vdDo=", /* "root:" */
                                    *token ? arena_format(arena, "X-Access-Token: %s", token) : NULL,
                                    NULL };
    request.verb = "POST";
    request.url = arena_format(arena, "%s%s", scan_text(scan_get(remote->facts, "url"), arena), path);
    request.headers = headers;
    request.secret = token;
    request.is_repeatable = true;
    return remote_send(remote, request);
}

static bool take_message(struct envd_reader *reader, bool is_trailer, struct slice text, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct json message;
    if (scan_document(text, &message))
        return fail(error, STATUS_FAILED, "envd sent a message that is not JSON");
    struct json failure = scan_get(message, "error"), event = scan_get(message, "event");
    if (is_trailer && failure.kind == KIND_OBJECT)
        return fail(error, STATUS_FAILED, "envd: %.300s", scan_text(scan_get(failure, "message"), &arena));
    reader->process = reader->process ?: scan_number(scan_get(scan_get(event, "start"), "pid"));
    SCAN_EACH (stream, scan_get(event, "data"))
        base64_decode(&reader->output, scan_string(stream.value, &arena));
    /* A code of 0 is left out, and one that a signal caused is negative. */
    struct json code = scan_get(scan_get(event, "end"), "exitCode");
    reader->has_ended |= scan_get(event, "end").kind;
    if (code.kind)
        reader->exit_code = (int)strtol(arena_text(&arena, code.text), NULL, 10);
    return reader->output.size <= OUTPUT_SIZE_MAX || fail(error, STATUS_FAILED, "the command prints too much");
}

bool envd_read(struct envd_reader *reader, struct slice bytes, struct error *error)
{
    struct buffer *unread = &reader->unread;
    buffer_append(unread, bytes);
    for (uint32_t size; unread->size >= FRAME_HEADER_SIZE; buffer_drop_front(unread, FRAME_HEADER_SIZE + size)) {
        memcpy(&size, unread->data + 1, sizeof size);
        if ((size = ntohl(size)) > FRAME_SIZE_MAX)
            return fail(error, STATUS_FAILED, "envd sent a frame of %u bytes", size);
        if (unread->size < FRAME_HEADER_SIZE + size)
            break;
        if (!take_message(reader, unread->data[0] & FLAG_TRAILER,
                          (struct slice){ unread->data + FRAME_HEADER_SIZE, size }, error))
            return false;
    }
    return true;
}

void envd_reader_fini(struct envd_reader *reader)
{
    buffer_fini(&reader->unread);
    buffer_fini(&reader->output);
}

static bool start(struct remote *remote, struct words command, bool takes_input, struct http_request request)
{
    BUFFER_AUTO struct buffer message = { 0 }, frame = { 0 };
    emit_open(&message, NULL, '{');
    emit_open(&message, "process", '{');
    emit_text(&message, "cmd", command.items[0]);
    words_emit((struct words){ command.items + 1, command.count - 1 }, "args", &message);
    emit_close(&message, '}');
    emit_boolean(&message, "stdin", takes_input);
    emit_close(&message, '}');
    uint32_t size = htonl((uint32_t)message.size);
    buffer_append_byte(&frame, 0);
    BUFFER_PUSH(&frame, size);
    buffer_append(&frame, buffer_slice(&message));
    request.body = buffer_slice(&frame);
    return send_to_envd(remote, "/process.Process/Start", "application/connect+json", request);
}

static bool gather(void *reader, struct slice bytes, struct error *error)
{
    return envd_read(reader, bytes, error);
}

/* Through a login shell, as E2B's own SDK does, since that is where templates set their PATH. */
static bool try_exec(struct remote *remote, struct remote_exec *exec)
{
    __attribute__((cleanup(envd_reader_fini))) struct envd_reader reader = { 0 };
    struct words command = { 0 };
    WORDS_ADD(&command, remote->arena, "/bin/bash", "-l", "-c", exec_as_line(exec, true, remote->arena));
    if (!start(remote, command, false,
               (struct http_request){
                   .timeout_ms = exec->timeout_seconds * 1000ull, .on_body = gather, .context = &reader }))
        return false;
    buffer_append(&exec->output, buffer_slice(&reader.output));
    exec->exit_code = reader.exit_code;
    return reader.has_ended || fail(remote->error, STATUS_UNAVAILABLE, "envd's reply ends before its command");
}

bool envd_exec(struct remote *remote, struct remote_exec *exec)
{
    return remote_repeat(remote, exec, try_exec);
}

struct streaming {
    const struct remote *remote;
    struct envd_reader reader;
    int socket;
    uint64_t process; /* Set once, before the feeder starts. */
    pthread_t feeder;
};

/* Input has calls of its own. One that arrives twice spoils a parcel, which is then sent again. */
static void *feed(void *argument)
{
    const struct streaming *streaming = argument;
    struct arena arena = { 0 };
    struct error ignored;
    REMOTE_AUTO struct remote remote = remote_twin(streaming->remote, &arena, &ignored);
    BUFFER_AUTO struct buffer bytes = { 0 }, body = { 0 };
    for (ssize_t size; (size = recv(streaming->socket, buffer_reserve(&bytes, FEED_SIZE), FEED_SIZE, 0)) > 0;
         body.size = 0) {
        buffer_format(&body, "{\"process\":{\"pid\":%ju},\"input\":{", (uintmax_t)streaming->process);
        emit_base64(&body, "stdin", (struct slice){ bytes.data, (size_t)size });
        buffer_append_text(&body, "}}");
        bool is_sent = send_to_envd(&remote, "/process.Process/SendInput", "application/json",
                                    (struct http_request){ .body = buffer_slice(&body) });
        arena_fini(&arena);
        if (!is_sent)
            break;
    }
    shutdown(streaming->socket, SHUT_RDWR);
    return NULL;
}

static bool pass_on(void *context, struct slice bytes, struct error *error)
{
    struct streaming *streaming = context;
    struct envd_reader *reader = &streaming->reader;
    bool is_passed =
        envd_read(reader, bytes, error) && descriptor_write_all(streaming->socket, buffer_slice(&reader->output));
    reader->output.size = 0;
    if (is_passed && !streaming->process && (streaming->process = reader->process) &&
        pthread_create(&streaming->feeder, NULL, feed, streaming))
        abort();
    return is_passed;
}

bool envd_stream(struct remote *remote, struct words command, int socket)
{
    const struct remote original = *remote;
    struct streaming streaming = { &original, .socket = socket };
    bool succeeded = start(remote, command, true, (struct http_request){ .on_body = pass_on, .context = &streaming });
    shutdown(socket, SHUT_RDWR);
    if (streaming.process)
        pthread_join(streaming.feeder, NULL);
    envd_reader_fini(&streaming.reader);
    return succeeded;
}

bool envd_upload(struct remote *remote, const char *path, struct slice content)
{
    BUFFER_AUTO struct buffer body = { 0 };
    const char *type = remote_form(remote, content, &body);
    return send_to_envd(remote,
                        arena_format(remote->arena, "/files?username=root&path=%s", remote_escape(remote, path)), type,
                        (struct http_request){ .body = buffer_slice(&body) });
}
