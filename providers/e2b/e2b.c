#include "providers/e2b/e2b.h"

#include "providers/e2b/envd.h"
#include "providers/hosted/hosted.h"

/* Where the two services differ. */
struct dialect {
    struct vendor vendor;
    const char *variable_prefix, *domain;
    const char *version; /* What goes before the paths of create and connect. */
};

static const struct dialect *dialect_of(const struct remote *remote)
{
    return (const struct dialect *)remote->vendor;
}

static const char *setting(const struct remote *remote, const char *name)
{
    return remote_setting(remote, arena_format(remote->arena, "%s_%s", dialect_of(remote)->variable_prefix, name));
}

static const char *domain_of(const struct remote *remote)
{
    return setting(remote, "DOMAIN") ?: dialect_of(remote)->domain;
}

static const char *base_url(struct remote *remote)
{
    return setting(remote, "API_URL") ?: arena_format(remote->arena, "https://api.%s", domain_of(remote));
}

static bool call_sandbox(struct remote *remote, const char *verb, struct slice body, const char *rest)
{
    return remote_call(remote, verb, body, "/sandboxes/%s%s", remote_escape(remote, remote->id), rest);
}

static const char *url_of_port(const struct remote *remote, const char *domain, unsigned port)
{
    return arena_format(remote->arena, "https://%u-%s.%s", port, remote_escape(remote, remote->id), domain);
}

static void keep_facts(struct remote *remote)
{
    BUFFER_AUTO struct buffer facts = { 0 };
    const char *domain = scan_text(scan_get(remote->reply.json, "domain"), remote->arena);
    domain = *domain ? domain : domain_of(remote);
    emit_open(&facts, NULL, '{');
    emit_text(&facts, "domain", domain);
    emit_text(&facts, "url", setting(remote, "SANDBOX_URL") ?: url_of_port(remote, domain, ENVD_PORT));
    emit_raw(&facts, "token", scan_get(remote->reply.json, "envdAccessToken").text);
    emit_close(&facts, '}');
    remote_keep_facts(remote, buffer_slice(&facts));
}

/* At the end of its lease it is paused and not killed, so that work outlasts a laptop that was shut. */
static bool create(struct remote *remote, const struct creation *creation)
{
    const char *version = dialect_of(remote)->version;
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "templateID", creation->snapshot ?: creation->image);
    emit_number(&body, "timeout", LEASE_SECONDS);
    emit_boolean(&body, "autoPause", true);
    if (!*version)
        emit_boolean(&body, "secure", true);
    if (creation->closes_network)
        emit_boolean(&body, "allow_internet_access", false);
    if (creation->volume_count)
        creation_emit_volumes(creation, (struct volume_keys){ "volumeMounts", "path", .name = "name" }, &body);
    emit_open(&body, "metadata", '{');
    emit_text(&body, NODE_LABEL_KEY, remote->node);
    emit_text(&body, NAME_LABEL_KEY, remote->name);
    buffer_append_text(&body, "}}");
    if (!remote_call_once(remote, "POST", buffer_slice(&body), "%s/sandboxes", version) ||
        !(remote->id = remote_answer(remote, "sandboxID")))
        return false;
    keep_facts(remote);
    return true;
}

static bool destroy(struct remote *remote)
{
    return call_sandbox(remote, "DELETE", NO_SLICE, "");
}

static bool list(struct remote *remote, struct page *page)
{
    if (!remote_call(remote, "GET", NO_SLICE, "/v2/sandboxes?metadata=" NODE_LABEL_KEY "%%3D%s%s%s", remote->node,
                     page->cursor ? "&nextToken=" : "", remote_escape(remote, page->cursor ?: "")))
        return false;
    SCAN_EACH (sandbox, remote->reply.json)
        page_add(remote, page, scan_get(sandbox.value, "sandboxID"),
                 scan_get(scan_get(sandbox.value, "metadata"), NAME_LABEL_KEY));
    page->next = remote_header(remote, "X-Next-Token");
    return true;
}

static struct slice lease(const struct remote *remote)
{
    return slice_of(arena_format(remote->arena, "{\"timeout\":%d}", LEASE_SECONDS));
}

static bool keep_alive(struct remote *remote)
{
    return call_sandbox(remote, "POST", lease(remote), "/timeout");
}

static bool pause_sandbox(struct remote *remote)
{
    return call_sandbox(remote, "POST", NO_SLICE, "/pause") || remote->reply.status == 409;
}

static bool resume(struct remote *remote)
{
    return remote_call(remote, "POST", lease(remote), "%s/sandboxes/%s/connect", dialect_of(remote)->version,
                       remote_escape(remote, remote->id));
}

static const char *publish_port(struct remote *remote, unsigned port)
{
    return url_of_port(remote, scan_text(scan_get(remote->facts, "domain"), remote->arena), port);
}

static const char *make_snapshot(struct remote *remote, const char *name)
{
    return remote_call_once(remote, "POST", remote_naming(remote, name), "/sandboxes/%s/snapshots",
                            remote_escape(remote, remote->id))
               ? remote_answer(remote, "snapshotID")
               : NULL;
}

static bool delete_snapshot(struct remote *remote, const char *id)
{
    return remote_call(remote, "DELETE", NO_SLICE, "/templates/%s", remote_escape(remote, id));
}

static const char *make_volume(struct remote *remote, const char *name)
{
    return remote_call_once(remote, "POST", remote_naming(remote, name), "/volumes") ? remote_answer(remote, "volumeID")
                                                                                     : NULL;
}

static bool delete_volume(struct remote *remote, const char *id)
{
    return remote_call(remote, "DELETE", NO_SLICE, "/volumes/%s", remote_escape(remote, id));
}

#define SHARED_SLOTS                                                                                                   \
    .key_header = "X-API-Key: ", .base_url = base_url, .default_image = "base", .create = create, .destroy = destroy,  \
    .list = list, .exec = envd_exec, .input_max = INLINE_INPUT_MAX, .output_max = 1 << 20, .stream = envd_stream,      \
    .upload = envd_upload, .keep_alive = keep_alive, .pause = pause_sandbox, .resume = resume,                         \
    .publish_port = publish_port

static const struct dialect e2b = {
    { "E2B", "E2B_API_KEY", SHARED_SLOTS, .make_snapshot = make_snapshot, .delete_snapshot = delete_snapshot,
      .make_volume = make_volume, .delete_volume = delete_volume },
    "E2B",
    "e2b.app",
    "/v2",
};

/* Its own tools also read E2B_API_KEY. Here that would hand one vendor's key to another. */
static const struct dialect agent_next = {
    { "agent-next sbx", "SBX_API_KEY", SHARED_SLOTS }, "SBX", "sbx.agent-next.com", ""
};

const struct provider e2b_provider =
    HOSTED_PROVIDER("e2b", &e2b.vendor, CAN_CLOSE_NETWORK | CAN_PUBLISH_PORTS | CAN_SNAPSHOT | CAN_KEEP_VOLUMES);
const struct provider agent_next_provider = HOSTED_PROVIDER("sbx", &agent_next.vendor, CAN_PUBLISH_PORTS);
