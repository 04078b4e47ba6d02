#include "providers/boxlite/boxlite.h"

#include "providers/boxlite/attachment.h"
#include "providers/hosted/hosted.h"

#define KEY_VARIABLE "BOXLITE_API_KEY"
#define URL_VARIABLE "BOXLITE_REST_URL"

enum {
    /* The most that it allows. Another stream follows. */
    STREAM_SECONDS = 3600,
    BRIEF_SECONDS = 30,
};

/* A server of the user's own may take no key. */
static bool is_set_up(const struct remote *remote)
{
    return remote_setting(remote, URL_VARIABLE) || remote_required_setting(remote, KEY_VARIABLE);
}

static const char *base_url(struct remote *remote)
{
    const char *url = remote_setting(remote, URL_VARIABLE) ?: "https://api.boxlite.ai";
    return arena_format(remote->arena, "%s%sv1", url, url[strlen(url) - 1] == '/' ? "" : "/");
}

/* The account's prefix goes before every other path. It may have several segments. */
static bool learn_prefix(struct remote *remote)
{
    BUFFER_AUTO struct buffer path = { 0 }, facts = { 0 };
    if (remote->facts.kind == KIND_OBJECT)
        return true;
    if (!remote_call(remote, "GET", NO_SLICE, "/me")) {
        remote->error->status = remote->reply.status == 404 ? STATUS_FAILED : remote->error->status;
        remote->reply.may_have_acted = false;
        return false;
    }
    for (struct slice rest = scan_string(scan_get(remote->reply.json, "path_prefix"), remote->arena); rest.size;)
        buffer_format(&path, "/%s", http_escape(slice_split(&rest, '/'), remote->arena));
    emit_open(&facts, NULL, '{');
    emit_text(&facts, "prefix", buffer_text(&path));
    emit_close(&facts, '}');
    remote_keep_facts(remote, buffer_slice(&facts));
    return true;
}

static const char *prefix(const struct remote *remote)
{
    return scan_text(scan_get(remote->facts, "prefix"), remote->arena);
}

static const char *box_path(const struct remote *remote, const char *rest)
{
    return arena_format(remote->arena, "%s/boxes/%s%s", prefix(remote), remote_escape(remote, remote->id), rest);
}

static bool call_box(struct remote *remote, const char *verb, struct slice body, const char *rest)
{
    return remote_call(remote, verb, body, "%s", box_path(remote, rest));
}

/* A box stops with its main command. When it is idle it is stopped and not deleted, so its files stay. */
static bool create(struct remote *remote, const struct creation *creation)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "name", remote->name);
    emit_text(&body, "image", creation->image);
    if (creation->resources.millicores)
        buffer_format(&body, ",\"cpus\":%g", (double)creation->resources.millicores / 1000);
    emit_number_if(&body, "memory_mib", creation->resources.memory_mb);
    emit_number(&body, "auto_stop", LEASE_SECONDS);
    creation_emit_volumes(creation, (struct volume_keys){ "volumes", "guest_path", "managed_volume" }, &body);
    buffer_format(&body,
                  ",\"auto_delete\":0,\"detach\":true,\"user\":\"root\",\"entrypoint\":[\"sleep\"],"
                  "\"cmd\":[\"2147483647\"],\"network\":{\"outbound\":{\"mode\":\"%s\"}}}",
                  creation->closes_network ? "disabled" : "enabled");
    return learn_prefix(remote) && remote_call_once(remote, "POST", buffer_slice(&body), "%s/boxes", prefix(remote)) &&
           (remote->id = remote_answer(remote, "box_id"));
}

static bool start(struct remote *remote)
{
    return call_box(remote, "POST", NO_SLICE, "/start");
}

static bool destroy(struct remote *remote)
{
    return call_box(remote, "DELETE", NO_SLICE, "?force=true");
}

static bool list(struct remote *remote, struct page *page)
{
    if (!learn_prefix(remote) ||
        !remote_call(remote, "GET", NO_SLICE, "%s/boxes?pageSize=1000%s%s", prefix(remote),
                     page->cursor ? "&pageToken=" : "", remote_escape(remote, page->cursor ?: "")))
        return false;
    SCAN_EACH (box, scan_get(remote->reply.json, "boxes"))
        page_add(remote, page, scan_get(box.value, "box_id"), scan_get(box.value, "name"));
    page->next = scan_text(scan_get(remote->reply.json, "next_page_token"), remote->arena);
    return true;
}

/* Gives the URL at which to attach to it. */
static const char *begin(struct remote *remote, struct words command, unsigned timeout_seconds)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "command", command.items[0]);
    words_emit((struct words){ command.items + 1, command.count - 1 }, "args", &body);
    emit_number(&body, "timeout_seconds", timeout_seconds);
    emit_close(&body, '}');
    const char *id =
        call_box(remote, "POST", buffer_slice(&body), "/exec") ? remote_answer(remote, "execution_id") : NULL;
    return id ? arena_format(remote->arena, "%s%s/executions/%s/attach", base_url(remote), box_path(remote, ""),
                             remote_escape(remote, id))
              : NULL;
}

static bool try_exec(struct remote *remote, struct remote_exec *exec)
{
    const char *url = begin(remote, exec->command, exec->timeout_seconds);
    return url && attachment_exec(remote, url, exec);
}

static bool exec(struct remote *remote, struct remote_exec *exec)
{
    return remote_repeat(remote, exec, try_exec);
}

static bool stream(struct remote *remote, struct words command, int socket)
{
    const char *url = begin(remote, command, STREAM_SECONDS);
    return url && attachment_stream(remote, url, socket);
}

/* A new command counts as activity, which a quiet stream may not. */
static bool keep_alive(struct remote *remote)
{
    struct words command = { 0 };
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", ":");
    return begin(remote, command, BRIEF_SECONDS);
}

static const char *publish_port(struct remote *remote, unsigned port)
{
    return call_box(remote, "PUT", SLICE("{\"mode\":\"enabled\"}"), "/network/inbound") &&
                   call_box(remote, "POST", NO_SLICE, arena_format(remote->arena, "/network/tunnel?port=%u", port))
               ? remote_answer(remote, "uri")
               : NULL;
}

static const char *make_volume(struct remote *remote, const char *name)
{
    return learn_prefix(remote) &&
                   remote_call_once(remote, "POST", remote_naming(remote, name), "%s/volumes", prefix(remote))
               ? remote_answer(remote, "id")
               : NULL;
}

static bool delete_volume(struct remote *remote, const char *id)
{
    return learn_prefix(remote) &&
           remote_call(remote, "DELETE", NO_SLICE, "%s/volumes/%s", prefix(remote), remote_escape(remote, id));
}

static const struct vendor boxlite = {
    .title = "BoxLite",
    .key_variables = KEY_VARIABLE,
    .is_key_optional = true,
    .key_header = "Authorization: Bearer ",
    .base_url = base_url,
    .default_image = "alpine:latest",
    .is_set_up = is_set_up,
    .create = create,
    .await_ready = start,
    .destroy = destroy,
    .list = list,
    .exec = exec,
    .input_max = 2 << 20,
    .output_max = 1 << 20,
    .stream = stream,
    .keep_alive = keep_alive,
    .resume = start,
    .publish_port = publish_port,
    .make_volume = make_volume,
    .delete_volume = delete_volume,
};

const struct provider boxlite_provider =
    HOSTED_PROVIDER("boxlite", &boxlite, CAN_LIMIT | CAN_CLOSE_NETWORK | CAN_PUBLISH_PORTS | CAN_KEEP_VOLUMES);
