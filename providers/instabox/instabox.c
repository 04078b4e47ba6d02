#include "providers/instabox/instabox.h"

#include "common/encoding.h"
#include "providers/hosted/hosted.h"

#define PASSING_STATES "creating starting resuming stopping suspending"

enum {
    IDEMPOTENCY_KEY_SIZE = 32,
};

static const char *machine_path(const struct remote *remote, const char *rest)
{
    return arena_format(remote->arena, "/v1/machines/%s%s", remote_escape(remote, remote->id), rest);
}

static struct http_request keyed(const struct remote *remote, struct http_request request)
{
    struct words headers = { 0 };
    char key[IDEMPOTENCY_KEY_SIZE + 1];
    random_hex(key, IDEMPOTENCY_KEY_SIZE);
    words_add(&headers, arena_format(remote->arena, "Idempotency-Key: %s", key), remote->arena);
    request.headers = headers.items;
    return request;
}

static bool await_operation(struct remote *remote, const char *id)
{
    const char *path = arena_format(remote->arena, "/v1/operations/%s?wait=25s", remote_escape(remote, id));
    const char *state = remote_settle(remote, path, "state", "queued running");
    return state && (strcmp(state, "succeeded") == 0 ||
                     fail(remote->error, STATUS_FAILED, "the operation at InstaBox has %.40s: %.300s", state,
                          scan_text(scan_get(scan_get(remote->reply.json, "error"), "message"), remote->arena)));
}

static bool operate(struct remote *remote, const char *verb, const char *rest)
{
    struct http_request request = { verb, machine_path(remote, rest), .is_repeatable = true };
    const char *operation = remote_send_in_turn(remote, keyed(remote, request)) ? remote_answer(remote, "id") : NULL;
    return operation && await_operation(remote, operation);
}

/* Nothing is known of how long a key is remembered, so money is not staked on it. */
static bool create(struct remote *remote, const struct creation *creation)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "name", remote->name);
    emit_text(&body, creation->snapshot ? "snapshotId" : "templateId", creation->snapshot ?: creation->image);
    emit_number(&body, "timeoutSeconds", LEASE_SECONDS);
    emit_text(&body, "onTimeout", "pause");
    emit_boolean(&body, "vault", false); /* It would put the account's secrets in. */
    emit_open(&body, "metadata", '{');
    emit_text(&body, NODE_LABEL_KEY, remote->node);
    buffer_append_text(&body, "}}");
    struct http_request request = { "POST", "/v1/machines", .body = buffer_slice(&body) };
    if (!remote_send(remote, keyed(remote, request)) || !(remote->id = remote_answer(remote, "machineId")))
        return false;
    remote_keep_facts(remote, remote->reply.json.text);
    return true;
}

static bool await_ready(struct remote *remote)
{
    return await_operation(remote, scan_text(scan_get(remote->facts, "id"), remote->arena));
}

static bool destroy(struct remote *remote)
{
    return operate(remote, "DELETE", "");
}

static bool is_gone(struct slice state)
{
    return slice_lists(SLICE("deleting deleted"), ' ', state);
}

static bool list(struct remote *remote, struct page *page)
{
    if (!remote_call(remote, "GET", NO_SLICE, "/v1/machines?metadata=" NODE_LABEL_KEY "%%3A%s%s%s", remote->node,
                     page->cursor ? "&cursor=" : "", remote_escape(remote, page->cursor ?: "")))
        return false;
    SCAN_EACH (machine, scan_get(remote->reply.json, "machines"))
        if (!is_gone(scan_string(scan_get(machine.value, "state"), remote->arena)))
            page_add(remote, page, scan_get(machine.value, "id"), scan_get(machine.value, "name"));
    page->next = scan_text(scan_get(remote->reply.json, "nextCursor"), remote->arena);
    return true;
}

static bool exec(struct remote *remote, struct remote_exec *exec)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "cmd", exec_as_line(exec, false, remote->arena));
    emit_string_if(&body, "stdin", exec->input);
    emit_number(&body, "timeoutSeconds", exec->timeout_seconds);
    emit_close(&body, '}');
    return remote_call(remote, "POST", buffer_slice(&body), "%s", machine_path(remote, "/exec")) &&
           remote_take_outcome(remote, exec, "stdout stderr", "exitCode");
}

static const char *settle(struct remote *remote)
{
    const char *state = remote_settle(remote, machine_path(remote, ""), "state", PASSING_STATES);
    return !is_gone(slice_of(state)) || fail(remote->error, STATUS_NOT_FOUND, "the machine has been deleted") ? state
                                                                                                              : NULL;
}

static bool send_change(struct remote *remote, const char *verb, const char *rest, const char *key, unsigned value)
{
    struct slice body = slice_of(arena_format(remote->arena, "{\"%s\":%u}", key, value));
    struct http_request request = { verb, machine_path(remote, rest), .body = body, .is_repeatable = true };
    return remote_send(remote, keyed(remote, request));
}

static bool keep_alive(struct remote *remote)
{
    return send_change(remote, "PATCH", "", "timeoutSeconds", LEASE_SECONDS);
}

static bool suspend(struct remote *remote)
{
    const char *state = settle(remote);
    return state && (strcmp(state, "suspended") == 0 || operate(remote, "POST", "/suspend"));
}

static bool resume(struct remote *remote)
{
    const char *state = settle(remote);
    if (state && strcmp(state, "error") == 0)
        return fail(remote->error, STATUS_FAILED, "the machine has failed");
    return state &&
           (strcmp(state, "running") == 0 ||
            (operate(remote, "POST", strcmp(state, "stopped") == 0 ? "/start" : "/resume") && keep_alive(remote)));
}

static const char *publish_port(struct remote *remote, unsigned port)
{
    return send_change(remote, "POST", "/ports", "port", port) ? remote_answer(remote, "url") : NULL;
}

static const char *snapshot_path(const struct remote *remote, const char *id)
{
    return arena_format(remote->arena, "/v1/snapshots/%s", remote_escape(remote, id));
}

static const char *make_snapshot(struct remote *remote, const char *name)
{
    char *spelling = arena_text(remote->arena, slice_of(name));
    for (char *at = spelling; (at = strchr(at, '_'));)
        *at = '-';
    struct http_request request = { "POST", machine_path(remote, "/snapshots"),
                                    .body = remote_naming(remote, spelling) };
    const char *id = remote_send(remote, keyed(remote, request)) ? remote_answer(remote, "id") : NULL;
    const char *status = id ? remote_settle(remote, snapshot_path(remote, id), "status", "pending") : NULL;
    return status && (strcmp(status, "ready") == 0 ||
                      fail(remote->error, STATUS_FAILED, "the snapshot's status at InstaBox is '%.40s'", status))
               ? id
               : NULL;
}

/* The route is a guess, so a 404 from it proves nothing. */
static bool delete_snapshot(struct remote *remote, const char *id)
{
    struct http_request request = { "DELETE", snapshot_path(remote, id), .is_repeatable = true };
    if (remote_send(remote, keyed(remote, request)))
        return true;
    return (remote->error->status == STATUS_NOT_FOUND || remote->error->status == STATUS_UNSUPPORTED) &&
           remote_call(remote, "GET", NO_SLICE, "%s", request.url) &&
           fail(remote->error, STATUS_FAILED, "delete the snapshot %s at InstaBox first", id);
}

static const struct vendor instabox = {
    .title = "InstaBox",
    .key_variables = "INSTABOX_API_KEY",
    .key_header = "X-API-Key: ",
    .url_variable = "INSTABOX_API_URL",
    .default_url = "https://api.instabox.sh",
    .default_image = "universal",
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
    .publish_port = publish_port,
    .make_snapshot = make_snapshot,
    .delete_snapshot = delete_snapshot,
};

const struct provider instabox_provider = HOSTED_PROVIDER("instabox", &instabox, CAN_PUBLISH_PORTS | CAN_SNAPSHOT);
