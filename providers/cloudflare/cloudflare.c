#include "providers/cloudflare/cloudflare.h"

#include "common/encoding.h"
#include "common/outpost_files.h"
#include "common/sse.h"
#include "providers/hosted/hosted.h"

#define URL_VARIABLE "SANDBOX_API_URL"

enum {
    EXIT_NO_PROGRAM = 127,
    /* A tunnel refuses these, and the port of the container's own server. */
    PORT_MIN = 1024,
    CONTROL_PORT = 3000,
};

static bool is_set_up(const struct remote *remote)
{
    return remote_required_setting(remote, URL_VARIABLE);
}

static const char *sandbox_path(const struct remote *remote, const char *rest)
{
    return arena_format(remote->arena, "/v1/sandbox/%s%s", remote_escape(remote, remote->id), rest);
}

/* This only draws an id, so it can be repeated. The container comes with the first call that names it. */
static bool create(struct remote *remote, const struct creation *creation)
{
    return remote_call(remote, "POST", NO_SLICE, "/v1/sandbox") && (remote->id = remote_answer(remote, "id"));
}

static bool destroy(struct remote *remote)
{
    return remote_call(remote, "DELETE", NO_SLICE, "%s", sandbox_path(remote, ""));
}

static bool take_events(struct remote *remote, struct remote_exec *exec)
{
    SSE_AUTO struct sse_reader event = { 0 };
    for (struct slice rest = buffer_slice(&remote->reply.body); sse_next(&event, &rest);) {
        struct slice name = buffer_slice(&event.name), data = buffer_slice(&event.data);
        struct json json;
        if (slice_is(name, "stdout") || slice_is(name, "stderr"))
            base64_decode(&exec->output, data);
        else if (scan_document(data, &json))
            continue;
        else if (slice_is(name, "error"))
            return fail(remote->error, STATUS_UNAVAILABLE, "Cloudflare cannot run the command: %.300s",
                        scan_text(scan_get(json, "error"), remote->arena));
        else if (slice_is(name, "exit")) {
            exec->exit_code = (int)strtol(arena_text(remote->arena, scan_get(json, "exit_code").text) ?: "1", NULL, 10);
            return true;
        }
    }
    return fail(remote->error, STATUS_UNAVAILABLE, "Cloudflare's reply ends before its command");
}

static bool try_exec(struct remote *remote, struct remote_exec *exec)
{
    BUFFER_AUTO struct buffer body = { 0 };
    struct words command = { 0 };
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", exec_as_line(exec, true, remote->arena));
    emit_open(&body, NULL, '{');
    words_emit(command, "argv", &body);
    emit_number(&body, "timeout_ms", exec->timeout_seconds * 1000ull);
    emit_close(&body, '}');
    return remote_call(remote, "POST", buffer_slice(&body), "%s", sandbox_path(remote, "/exec")) &&
           take_events(remote, exec);
}

/* The only sign that a container has gone is that the id leads to a fresh one. */
static bool exec(struct remote *remote, struct remote_exec *exec)
{
    return remote_repeat(remote, exec, try_exec) &&
           (exec->exit_code != EXIT_NO_PROGRAM || !words_have(exec->command, OUTPOST_PROGRAM) ||
            fail(remote->error, STATUS_NOT_FOUND, "Cloudflare has ended the container"));
}

static bool upload(struct remote *remote, const char *path, struct slice content)
{
    const char *const headers[] = { "Content-Type: application/octet-stream", NULL };
    const char *url = sandbox_path(remote, arena_format(remote->arena, "/file%s", path));
    return remote_send(remote, (struct http_request){ "PUT", url, headers, content, .is_repeatable = true });
}

static const char *publish_port(struct remote *remote, unsigned port)
{
    if (port >= PORT_MIN && port != CONTROL_PORT)
        return remote_call(remote, "POST", NO_SLICE, "%s/tunnel/%u", sandbox_path(remote, ""), port)
                   ? remote_answer(remote, "url")
                   : NULL;
    error_set(remote->error, STATUS_UNSUPPORTED, "Cloudflare publishes ports from %d on, but not %d", PORT_MIN,
              CONTROL_PORT);
    return NULL;
}

static const struct vendor cloudflare = {
    .title = "Cloudflare",
    .key_variables = "SANDBOX_API_KEY",
    .is_key_optional = true,
    .key_header = "Authorization: Bearer ",
    .url_variable = URL_VARIABLE,
    .is_set_up = is_set_up,
    .revives = true,
    .deletes_when_left = true,
    .create = create,
    .destroy = destroy,
    .exec = exec,
    .input_max = INLINE_INPUT_MAX,
    .output_max = 512 * 1024,
    .upload = upload,
    .upload_directory = "/workspace",
    .publish_port = publish_port,
};

const struct provider cloudflare_provider = HOSTED_PROVIDER("cloudflare", &cloudflare, CAN_PUBLISH_PORTS);
