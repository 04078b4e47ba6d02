#include "providers/fly/fly.h"

#include "common/clock.h"
#include "common/outpost_files.h"
#include "providers/hosted/hosted.h"

/* Fly has no lease. So a Machine's main process ends, and the Machine stops, unless this file keeps coming back. */
#define LEASE_FILE OUTPOST_DIRECTORY "/lease"
#define WATCH_SCRIPT "while sleep \"$0\"; [ $? -gt 128 ] || rm " LEASE_FILE "; do :; done"
#define RENEW_SCRIPT (": >" LEASE_FILE)

enum {
    DEFAULT_MEMORY_MB = 1024,
    MEMORY_STEP_MB = 256,
    RENEW_SECONDS = 30,
    DESTROY_PATIENCE_MS = 20000,
    START_PATIENCE_MS = 10 * 60 * 1000,
};

static const char *base_url(struct remote *remote)
{
    const char *app = remote_required_setting(remote, "FLY_APP_NAME");
    return app ? arena_format(remote->arena, "%s/v1/apps/%s",
                              remote_setting(remote, "FLY_API_HOSTNAME") ?: "https://api.machines.dev",
                              remote_escape(remote, app))
               : NULL;
}

static bool call_machine(struct remote *remote, const char *verb, struct slice body, const char *rest)
{
    return remote_call(remote, verb, body, "/machines/%s%s", remote_escape(remote, remote->id), rest);
}

static void emit_config(const struct remote *remote, const struct creation *creation, struct buffer *body)
{
    struct words watch = { 0 };
    WORDS_ADD(&watch, remote->arena, "/bin/sh", "-c", (WATCH_SCRIPT), arena_format(remote->arena, "%d", LEASE_SECONDS));
    emit_open(body, "config", '{');
    emit_text(body, "image", creation->image);
    emit_open(body, "init", '{');
    words_emit(watch, "exec", body);
    buffer_append_text(body, "},\"restart\":{\"policy\":\"no\"}");
    emit_open(body, "guest", '{');
    emit_text(body, "cpu_kind", "shared");
    /* So that a workspace can still be fetched from a Machine that has stopped. */
    emit_text(body, "persist_rootfs", "always");
    emit_number(body, "cpus", creation->resources.millicores / 1000 ?: 1);
    emit_number(body, "memory_mb", creation->resources.memory_mb ?: DEFAULT_MEMORY_MB);
    emit_close(body, '}');
    emit_open(body, "metadata", '{');
    emit_text(body, NODE_LABEL_KEY, remote->node);
    emit_close(body, '}');
    creation_emit_volumes(creation, (struct volume_keys){ "mounts", "path", "volume" }, body);
    emit_close(body, '}');
}

static bool create(struct remote *remote, const struct creation *creation)
{
    BUFFER_AUTO struct buffer body = { 0 };
    if (creation->resources.millicores % 1000 || creation->resources.memory_mb % MEMORY_STEP_MB)
        return fail(remote->error, STATUS_UNSUPPORTED, "a Machine has whole CPUs, and memory in steps of %d MiB",
                    MEMORY_STEP_MB);
    emit_open(&body, NULL, '{');
    emit_text(&body, "name", remote->name);
    emit_string_if(&body, "region", slice_of(remote_setting(remote, "FLY_REGION")));
    emit_config(remote, creation, &body);
    emit_close(&body, '}');
    return remote_call_once(remote, "POST", buffer_slice(&body), "/machines") &&
           (remote->id = remote_answer(remote, "id"));
}

static bool await_state(struct remote *remote, const char *state)
{
    const char *query = arena_format(remote->arena, "/wait?state=%s&timeout=30", state);
    for (uint64_t until_ms = clock_steady_ms() + START_PATIENCE_MS; !call_machine(remote, "GET", NO_SLICE, query);)
        if (remote->error->status != STATUS_TIMED_OUT || !remote_await(remote, until_ms, "with the Machine"))
            return false;
    return true;
}

static bool await_ready(struct remote *remote)
{
    return await_state(remote, "started");
}

/* Its volume is free only once it has gone. That is worth a short wait, but not the agent's end being held up. */
static bool destroy(struct remote *remote)
{
    if (!call_machine(remote, "DELETE", NO_SLICE, "?force=true"))
        return false;
    const char *path =
        arena_format(remote->arena, "/machines/%s/wait?state=destroyed", remote_escape(remote, remote->id));
    remote_send(remote, (struct http_request){ "GET", path, .timeout_ms = DESTROY_PATIENCE_MS, .is_repeatable = true });
    return true;
}

static bool list(struct remote *remote, struct page *page)
{
    if (!remote_call(remote, "GET", NO_SLICE, "/machines?metadata." NODE_LABEL_KEY "=%s&limit=1000%s%s", remote->node,
                     page->cursor ? "&cursor=" : "", remote_escape(remote, page->cursor ?: "")))
        return false;
    SCAN_EACH (machine, remote->reply.json)
        page_add(remote, page, scan_get(machine.value, "id"), scan_get(machine.value, "name"));
    page->next = remote_header(remote, "fly-next-cursor");
    return true;
}

static bool exec(struct remote *remote, struct remote_exec *exec)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    words_emit(exec->command, "command", &body);
    emit_string_if(&body, "stdin", exec->input);
    emit_number(&body, "timeout", exec->timeout_seconds);
    emit_close(&body, '}');
    if (!call_machine(remote, "POST", buffer_slice(&body), "/exec") ||
        !remote_take_outcome(remote, exec, "stdout stderr", "exit_code"))
        return false;
    uint64_t signal = scan_number(scan_get(remote->reply.json, "exit_signal"));
    exec->exit_code = signal ? (int)(128 + signal) : exec->exit_code;
    return true;
}

static bool keep_alive(struct remote *remote)
{
    struct remote_exec renewal = { .timeout_seconds = RENEW_SECONDS };
    WORDS_ADD(&renewal.command, remote->arena, "/bin/sh", "-c", RENEW_SCRIPT);
    bool is_renewed = exec(remote, &renewal);
    buffer_fini(&renewal.output);
    return is_renewed;
}

/* The time asleep may count towards the lease. */
static bool suspend(struct remote *remote)
{
    keep_alive(remote);
    return call_machine(remote, "POST", NO_SLICE, "/suspend") && await_state(remote, "suspended");
}

static bool resume(struct remote *remote)
{
    if (!call_machine(remote, "GET", NO_SLICE, ""))
        return false;
    struct json state = scan_get(remote->reply.json, "state");
    if (scan_string_is(state, SLICE("destroyed")))
        return fail(remote->error, STATUS_NOT_FOUND, "the Machine has been destroyed");
    return scan_string_is(state, SLICE("started")) ||
           (call_machine(remote, "POST", NO_SLICE, "/start") && await_ready(remote));
}

static const char *make_volume(struct remote *remote, const char *name)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "name", name);
    emit_string_if(&body, "region", slice_of(remote_setting(remote, "FLY_REGION")));
    emit_number(&body, "size_gb", 1);
    emit_close(&body, '}');
    return remote_call_once(remote, "POST", buffer_slice(&body), "/volumes") ? remote_answer(remote, "id") : NULL;
}

static bool delete_volume(struct remote *remote, const char *id)
{
    return remote_call(remote, "DELETE", NO_SLICE, "/volumes/%s", remote_escape(remote, id));
}

static const struct vendor fly = {
    .title = "Fly.io",
    .key_variables = "FLY_API_TOKEN",
    .key_header = "Authorization: Bearer ",
    .base_url = base_url,
    .default_image = "ubuntu:24.04",
    .create = create,
    .await_ready = await_ready,
    .destroy = destroy,
    .list = list,
    .exec = exec,
    .input_max = 512 * 1024,
    .output_max = 512 * 1024,
    .keep_alive = keep_alive,
    .pause = suspend,
    .resume = resume,
    .make_volume = make_volume,
    .delete_volume = delete_volume,
};

const struct provider fly_provider = HOSTED_PROVIDER("fly", &fly, CAN_LIMIT | CAN_KEEP_VOLUMES);
