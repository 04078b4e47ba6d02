#include "providers/daytona/daytona.h"

#include "providers/hosted/hosted.h"

#define PASSING_STATES                                                                                                 \
    "unknown creating restoring pending_build building_snapshot pulling_snapshot starting stopping archiving "         \
    "resizing snapshotting forking pausing resuming"
#define GONE_STATES "destroying destroyed"

enum {
    GIB_MB = 1024,
    /* The longest that Daytona signs a URL for. */
    URL_SECONDS = 24 * 60 * 60,
};

static const char *sandbox_path(const struct remote *remote, const char *rest)
{
    return arena_format(remote->arena, "/sandbox/%s%s", remote_escape(remote, remote->id), rest);
}

static bool is_gone(struct slice state)
{
    return slice_lists(SLICE(GONE_STATES), ' ', state);
}

/* What has gone wrong, by the sandbox, snapshot or volume that is in the last reply. */
static bool expect_state(struct remote *remote, const char *state, const char *wanted)
{
    const char *reason = scan_text(scan_get(remote->reply.json, "errorReason"), remote->arena);
    return state && (strcmp(state, wanted) == 0 ||
                     fail(remote->error, is_gone(slice_of(state)) ? STATUS_NOT_FOUND : STATUS_FAILED,
                          "its state at Daytona is '%.40s'%s%.300s", state, *reason ? ": " : "", reason));
}

static const char *settle(struct remote *remote)
{
    return remote_settle(remote, sandbox_path(remote, ""), "state", PASSING_STATES);
}

static bool await_ready(struct remote *remote)
{
    return expect_state(remote, settle(remote), "started");
}

static bool check_creation(const struct creation *creation, struct error *error)
{
    const struct resources *resources = &creation->resources;
    if (resources->millicores % 1000 || resources->memory_mb % GIB_MB)
        return fail(error, STATUS_UNSUPPORTED, "Daytona counts in whole CPUs and GiB");
    if ((resources->millicores || resources->memory_mb) && !creation->snapshot &&
        strcmp(creation->image, OWN_IMAGE) == 0)
        return fail(error, STATUS_UNSUPPORTED, "Daytona takes --cpus and --memory only with an --image");
    /* It goes into a Dockerfile. */
    return !strpbrk(creation->image, " \t\r\n") || fail(error, STATUS_INVALID_PARAMS, "that is no name of an image");
}

/* A snapshot brings its own size. */
static void emit_origin(const struct remote *remote, const struct creation *creation, struct buffer *body)
{
    emit_string_if(body, "snapshot", slice_of(creation->snapshot));
    if (creation->snapshot || strcmp(creation->image, OWN_IMAGE) == 0)
        return;
    emit_open(body, "buildInfo", '{');
    emit_text(body, "dockerfileContent", arena_format(remote->arena, "FROM %s", creation->image));
    emit_close(body, '}');
    emit_number_if(body, "cpu", creation->resources.millicores / 1000);
    emit_number_if(body, "memory", creation->resources.memory_mb / GIB_MB);
}

static bool check_size(struct remote *remote, const struct resources *asked)
{
    uint64_t cpus = scan_number(scan_get(remote->reply.json, "cpu"));
    uint64_t gib = scan_number(scan_get(remote->reply.json, "memory"));
    return ((!asked->millicores || asked->millicores == cpus * 1000) &&
            (!asked->memory_mb || asked->memory_mb == gib * GIB_MB)) ||
           fail(remote->error, STATUS_UNSUPPORTED, "it has %ju CPUs and %ju GiB, which cannot be changed",
                (uintmax_t)cpus, (uintmax_t)gib);
}

static bool keep_facts(struct remote *remote)
{
    BUFFER_AUTO struct buffer facts = { 0 };
    const char *url = remote_answer(remote, "toolboxProxyUrl");
    emit_open(&facts, NULL, '{');
    emit_text(&facts, "toolbox", url);
    emit_raw(&facts, "class", scan_get(remote->reply.json, "sandboxClass").text);
    emit_close(&facts, '}');
    remote_keep_facts(remote, buffer_slice(&facts));
    return url;
}

/* Calls to the toolbox count as activity. Without them it is stopped and not deleted, so its files stay. */
static bool create(struct remote *remote, const struct creation *creation)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "name", remote->name);
    emit_string_if(&body, "target", slice_of(remote_setting(remote, "DAYTONA_TARGET")));
    emit_origin(remote, creation, &body);
    creation_emit_volumes(creation, (struct volume_keys){ "volumes", "mountPath", "volumeId" }, &body);
    emit_boolean(&body, "networkBlockAll", creation->closes_network);
    emit_number(&body, "autoStopInterval", LEASE_SECONDS / 60);
    emit_open(&body, "labels", '{');
    emit_text(&body, NODE_LABEL_KEY, remote->node);
    buffer_append_text(&body, "}}");
    return check_creation(creation, remote->error) &&
           remote_call_once(remote, "POST", buffer_slice(&body), "/sandbox") &&
           (remote->id = remote_answer(remote, "id")) && keep_facts(remote) && check_size(remote, &creation->resources);
}

static bool change(struct remote *remote, const char *verb, const char *rest)
{
    return remote_send_in_turn(remote,
                               (struct http_request){ verb, sandbox_path(remote, rest), .is_repeatable = true });
}

static bool destroy(struct remote *remote)
{
    return change(remote, "DELETE", "");
}

static bool list(struct remote *remote, struct page *page)
{
    const char *labels = arena_format(remote->arena, "{\"" NODE_LABEL_KEY "\":\"%s\"}", remote->node);
    if (!remote_call(remote, "GET", NO_SLICE, "/sandbox?limit=200&labels=%s%s%s", remote_escape(remote, labels),
                     page->cursor ? "&cursor=" : "", remote_escape(remote, page->cursor ?: "")))
        return false;
    SCAN_EACH (sandbox, scan_get(remote->reply.json, "items"))
        if (!is_gone(scan_string(scan_get(sandbox.value, "state"), remote->arena)))
            page_add(remote, page, scan_get(sandbox.value, "id"), scan_get(sandbox.value, "name"));
    page->next = scan_text(scan_get(remote->reply.json, "nextCursor"), remote->arena);
    return true;
}

static bool call_toolbox(struct remote *remote, const char *path, const char *type, struct slice body)
{
    struct arena *arena = remote->arena;
    const char *key = remote_key(remote), *base = scan_text(scan_get(remote->facts, "toolbox"), arena);
    const char *url = arena_format(arena, "%s%s%s%s", base, *base && base[strlen(base) - 1] == '/' ? "" : "/",
                                   remote_escape(remote, remote->id), path);
    const char *const headers[] = { arena_format(arena, "Authorization: Bearer %s", key),
                                    arena_format(arena, "Content-Type: %s", type), NULL };
    return remote_send(remote,
                       (struct http_request){ "POST", url, headers, body, .secret = key, .is_repeatable = true });
}

static bool exec(struct remote *remote, struct remote_exec *exec)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "command", exec_as_line(exec, true, remote->arena));
    emit_number(&body, "timeout", exec->timeout_seconds);
    emit_close(&body, '}');
    return call_toolbox(remote, "/process/execute", "application/json", buffer_slice(&body)) &&
           remote_take_outcome(remote, exec, "result", "exitCode");
}

static bool upload(struct remote *remote, const char *path, struct slice content)
{
    BUFFER_AUTO struct buffer body = { 0 };
    const char *type = remote_form(remote, content, &body);
    return call_toolbox(remote, arena_format(remote->arena, "/files/upload?path=%s", remote_escape(remote, path)), type,
                        buffer_slice(&body));
}

/* A container can only be stopped, which ends its processes. */
static bool can_pause(const struct remote *remote)
{
    return scan_string_is(scan_get(remote->facts, "class"), SLICE("linux-vm"));
}

/* A 400 may be to a repeated call that had worked, so the state decides. */
static bool pause_sandbox(struct remote *remote)
{
    return (change(remote, "POST", "/pause") || remote->reply.status == 400) &&
           expect_state(remote, settle(remote), "paused");
}

static bool resume(struct remote *remote)
{
    const char *state = settle(remote);
    return state && slice_lists(SLICE("stopped paused archived"), ' ', slice_of(state))
               ? change(remote, "POST", "/start") && await_ready(remote)
               : expect_state(remote, state, "started");
}

/* A signed URL opens one port. Making the sandbox public would open them all. */
static const char *publish_port(struct remote *remote, unsigned port)
{
    return remote_call(remote, "GET", NO_SLICE, "%s/ports/%u/signed-preview-url?expiresInSeconds=%d",
                       sandbox_path(remote, ""), port, URL_SECONDS)
               ? remote_answer(remote, "url")
               : NULL;
}

static const char *make_snapshot(struct remote *remote, const char *name)
{
    const char *path = arena_format(remote->arena, "/snapshots/%s", name);
    return remote_call_once(remote, "POST", remote_naming(remote, name), "%s", sandbox_path(remote, "/snapshot")) &&
                   await_ready(remote) &&
                   expect_state(remote, remote_settle(remote, path, "state", "pending building pulling"), "active")
               ? remote_answer(remote, "id")
               : NULL;
}

static bool delete_snapshot(struct remote *remote, const char *id)
{
    return remote_call(remote, "DELETE", NO_SLICE, "/snapshots/%s", remote_escape(remote, id));
}

static const char *settle_volume(struct remote *remote, const char *id)
{
    return remote_settle(remote, arena_format(remote->arena, "/volumes/%s", remote_escape(remote, id)), "state",
                         "pending_create creating");
}

static const char *make_volume(struct remote *remote, const char *name)
{
    const char *id =
        remote_call_once(remote, "POST", remote_naming(remote, name), "/volumes") ? remote_answer(remote, "id") : NULL;
    return id && expect_state(remote, settle_volume(remote, id), "ready") ? id : NULL;
}

static bool delete_volume(struct remote *remote, const char *id)
{
    return remote_call(remote, "DELETE", NO_SLICE, "/volumes/%s", remote_escape(remote, id));
}

static const struct vendor daytona = {
    .title = "Daytona",
    .key_variables = "DAYTONA_API_KEY",
    .key_header = "Authorization: Bearer ",
    .url_variable = "DAYTONA_API_URL",
    .default_url = "https://app.daytona.io/api",
    .default_image = OWN_IMAGE,
    .create = create,
    .await_ready = await_ready,
    .destroy = destroy,
    .list = list,
    .exec = exec,
    .input_max = INLINE_INPUT_MAX,
    .output_max = 512 * 1024,
    .upload = upload,
    .pause = pause_sandbox,
    .resume = resume,
    .can_pause = can_pause,
    .publish_port = publish_port,
    .make_snapshot = make_snapshot,
    .delete_snapshot = delete_snapshot,
    .make_volume = make_volume,
    .delete_volume = delete_volume,
};

const struct provider daytona_provider = HOSTED_PROVIDER(
    "daytona", &daytona, CAN_LIMIT | CAN_CLOSE_NETWORK | CAN_PUBLISH_PORTS | CAN_SNAPSHOT | CAN_KEEP_VOLUMES);
