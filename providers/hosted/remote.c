/* What an adapter calls: its settings, and its service. */
#include <poll.h>
#include <stdarg.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "providers/hosted/vendor.h"
#include "providers/payment/x402.h"

#define PAY_POLLS_VARIABLE "SHOAL_X402_PAY_POLLS"

enum {
    RETRIES = 5,
    CALL_TIMEOUT_MS = 3 * 60 * 1000,
    /* Creating a sandbox or a snapshot may be silent for this long. */
    SLOW_CALL_MS = 10 * 60 * 1000,
    LOOK_MS = 500,
    BOUNDARY_SIZE = 32,
};

struct remote remote_twin(const struct remote *remote, struct arena *arena, struct error *error)
{
    struct remote twin = *remote;
    twin.arena = arena;
    twin.error = error;
    twin.http = (struct http_client){ remote->http.cancelled };
    twin.reply = (struct http_reply){ 0 };
    return twin;
}

void remote_fini(struct remote *remote)
{
    http_client_fini(&remote->http);
    http_reply_fini(&remote->reply);
}

const char *remote_setting(const struct remote *remote, const char *name)
{
    struct slice text = slice_trimmed(slice_of(name ? variable(name) : NULL));
    return text.size ? arena_text(remote->arena, text) : NULL;
}

const char *remote_required_setting(const struct remote *remote, const char *name)
{
    const char *value = remote_setting(remote, name);
    if (!value)
        error_set(remote->error, STATUS_INVALID_PARAMS, "%s needs %s in the environment of the broker",
                  remote->vendor->title, name);
    return value;
}

const char *remote_key(const struct remote *remote)
{
    struct slice names = slice_of(remote->vendor->key_variables);
    for (struct slice rest = names; rest.size;) {
        const char *key = remote_setting(remote, arena_text(remote->arena, slice_split(&rest, ' ')));
        if (key)
            return key;
    }
    return !names.size || remote->vendor->is_key_optional
               ? ""
               : remote_required_setting(remote, arena_text(remote->arena, slice_split(&names, ' ')));
}

static const char *url_below_base(struct remote *remote, const char *path)
{
    const struct vendor *vendor = remote->vendor;
    const char *base = vendor->base_url      ? vendor->base_url(remote)
                       : vendor->default_url ? remote_setting(remote, vendor->url_variable) ?: vendor->default_url
                                             : remote_required_setting(remote, vendor->url_variable);
    return base ? arena_format(remote->arena, "%s%s", base, path + (base[strlen(base) - 1] == '/')) : NULL;
}

static bool address(struct remote *remote, struct http_request *request)
{
    struct words headers = { 0 };
    const char *key = remote_key(remote);
    if (!key || !(request->url = url_below_base(remote, request->url)))
        return false;
    words_add_all(&headers, request->headers, remote->arena);
    if (*key)
        words_add(&headers, arena_format(remote->arena, "%s%s", remote->vendor->key_header, key), remote->arena);
    request->headers = headers.items;
    request->secret = key;
    return true;
}

bool remote_send(struct remote *remote, struct http_request request)
{
    if (request.url[0] == '/' && !address(remote, &request))
        return false;
    request.peer = remote->vendor->title;
    request.retries = remote->retries_itself ? 0 : RETRIES;
    request.timeout_ms = request.timeout_ms ?: request.on_body ? 0 : CALL_TIMEOUT_MS;
    if (!remote->vendor->takes_x402)
        return http_send(&remote->http, &request, &remote->reply, remote->error);
    /* A carrier's exchanges and looks at a state go on for as long as it takes, so their price has no bound. */
    bool is_poll = remote->retries_itself || strcmp(request.verb, "GET") == 0;
    if (!is_poll || slice_is(slice_of(remote_setting(remote, PAY_POLLS_VARIABLE)), "1"))
        return x402_send(&remote->http, &request, remote->data_dir, &remote->reply, remote->error);
    return http_send(&remote->http, &request, &remote->reply, remote->error) ||
           (remote->reply.status == 402 &&
            fail_within(remote->error, "a poll is paid for only with " PAY_POLLS_VARIABLE "=1"));
}

__attribute__((format(printf, 3, 0))) static bool call(struct remote *remote, struct http_request request,
                                                       const char *format, va_list arguments)
{
    char *path;
    if (vasprintf(&path, format, arguments) < 0)
        abort();
    request.url = path;
    bool succeeded = remote_send(remote, request);
    free(path);
    return succeeded;
}

bool remote_call(struct remote *remote, const char *verb, struct slice body, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool succeeded =
        call(remote, (struct http_request){ verb, .body = body, .is_repeatable = true }, format, arguments);
    va_end(arguments);
    return succeeded;
}

bool remote_call_once(struct remote *remote, const char *verb, struct slice body, const char *format, ...)
{
    struct http_request request = { verb, .body = body, .timeout_ms = SLOW_CALL_MS, .silence_ms = SLOW_CALL_MS };
    va_list arguments;
    va_start(arguments, format);
    bool succeeded = call(remote, request, format, arguments);
    va_end(arguments);
    return succeeded;
}

const char *remote_answer(const struct remote *remote, const char *key)
{
    const char *text = scan_text(scan_get(remote->reply.json, key), remote->arena);
    if (*text)
        return text;
    error_set(remote->error, STATUS_FAILED, "the answer of %s has no %s", remote->vendor->title, key);
    return NULL;
}

const char *remote_header(const struct remote *remote, const char *name)
{
    struct slice value = http_reply_header(&remote->reply, name);
    return value.size ? arena_text(remote->arena, value) : NULL;
}

const char *remote_escape(const struct remote *remote, const char *text)
{
    return http_escape(slice_of(text), remote->arena);
}

void remote_keep_facts(struct remote *remote, struct slice json)
{
    scan_document(slice_of(arena_text(remote->arena, json)), &remote->facts);
}

bool remote_await(struct remote *remote, uint64_t until_ms, const char *what)
{
    if (!clock_left_ms(until_ms))
        return fail(remote->error, STATUS_TIMED_OUT, "%s takes too long %s", remote->vendor->title, what);
    return poll(&(struct pollfd){ remote->http.cancelled, POLLIN, 0 }, 1, LOOK_MS) <= 0 ||
           fail(remote->error, STATUS_INTERRUPTED, "the job was cancelled");
}

const char *remote_settle(struct remote *remote, const char *path, const char *key, const char *passing)
{
    uint64_t until_ms = clock_steady_ms() + SLOW_CALL_MS;
    for (const char *state; remote_call(remote, "GET", NO_SLICE, "%s", path) && (state = remote_answer(remote, key));) {
        if (!slice_lists(slice_of(passing), ' ', slice_of(state)))
            return state;
        if (!remote_await(remote, until_ms, arena_format(remote->arena, "in the state '%s'", state)))
            break;
    }
    return NULL;
}

bool remote_send_in_turn(struct remote *remote, struct http_request request)
{
    for (uint64_t until_ms = clock_steady_ms() + CALL_TIMEOUT_MS; !remote_send(remote, request);)
        if (remote->reply.status != 409 || !clock_left_ms(until_ms) || !remote_await(remote, CLOCK_NEVER, ""))
            return false;
    return true;
}

bool remote_repeat(struct remote *remote, struct remote_exec *exec,
                   bool (*attempt)(struct remote *remote, struct remote_exec *exec))
{
    for (unsigned retries = remote->retries_itself ? 0 : RETRIES; !attempt(remote, exec); exec->output.size = 0)
        if (!retries-- || remote->error->status != STATUS_UNAVAILABLE || !remote_await(remote, CLOCK_NEVER, ""))
            return false;
    return true;
}

/* A code of 0 may be left out, and a command that was killed may have a negative one or null. */
bool remote_take_outcome(struct remote *remote, struct remote_exec *exec, const char *output_keys, const char *code_key)
{
    struct arena *arena = remote->arena;
    struct json reply = remote->reply.json, code = scan_get(reply, code_key);
    for (struct slice rest = slice_of(output_keys); rest.size;)
        buffer_append(&exec->output, scan_string(scan_get(reply, arena_text(arena, slice_split(&rest, ' '))), arena));
    exec->exit_code = code.kind == KIND_NUMBER ? (int)strtol(arena_text(arena, code.text), NULL, 10) : -!!code.kind;
    return reply.kind == KIND_OBJECT ||
           fail(remote->error, STATUS_UNAVAILABLE, "the answer of %s is not JSON", remote->vendor->title);
}

const char *remote_form(const struct remote *remote, struct slice content, struct buffer *body)
{
    char boundary[BOUNDARY_SIZE + 1];
    random_hex(boundary, BOUNDARY_SIZE);
    buffer_format(body, "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"file\"\r\n\r\n", boundary);
    buffer_append(body, content);
    buffer_format(body, "\r\n--%s--\r\n", boundary);
    return arena_format(remote->arena, "multipart/form-data; boundary=%s", boundary);
}

struct slice remote_naming(const struct remote *remote, const char *name)
{
    return slice_of(arena_format(remote->arena, "{\"name\":\"%s\"}", name));
}

void creation_emit_volumes(const struct creation *creation, struct volume_keys keys, struct buffer *body)
{
    emit_open(body, keys.list, '[');
    for (const struct attached_volume *each = creation->volumes; each < creation->volumes + creation->volume_count;
         each++) {
        emit_open(body, NULL, '{');
        emit_text(body, keys.id ?: keys.name, keys.id ? each->id : each->name);
        emit_text(body, keys.path, each->path);
        emit_close(body, '}');
    }
    emit_close(body, ']');
}

void page_add(struct remote *remote, struct page *page, struct json id, struct json name)
{
    words_add(&page->ids, scan_text(id, remote->arena), remote->arena);
    words_add(&page->names, scan_text(name, remote->arena), remote->arena);
}

static void quote(struct buffer *line, struct slice word)
{
    buffer_append_byte(line, '\'');
    for (size_t index = 0; index < word.size; index++)
        buffer_append(line, word.data[index] == '\'' ? SLICE("'\\''") : (struct slice){ &word.data[index], 1 });
    buffer_append_text(line, "' ");
}

const char *exec_as_line(const struct remote_exec *exec, bool holds_input, struct arena *arena)
{
    BUFFER_AUTO struct buffer line = { 0 };
    if (holds_input && exec->input.size) {
        buffer_append_text(&line, "printf '%s\\n' ");
        for (struct slice rest = exec->input; rest.size;)
            quote(&line, slice_split(&rest, '\n'));
        buffer_append_text(&line, "| ");
    }
    for (size_t index = 0; index < exec->command.count; index++)
        quote(&line, slice_of(exec->command.items[index]));
    return arena_text(arena, buffer_slice(&line));
}
