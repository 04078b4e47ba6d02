#include "providers/docker/container.h"

#include <openssl/sha.h>

#include "common/content.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/file.h"

enum {
    NODE_BYTES = 6,
};

const char *docker_node(const char *data_dir, struct arena *arena)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char *node = arena_zeroed(arena, 2 * NODE_BYTES + 1);
    hex_encode(SHA256((const unsigned char *)data_dir, strlen(data_dir), digest), NODE_BYTES, node);
    return node;
}

const char *docker_container_name(const struct sandbox *sandbox)
{
    return arena_format(sandbox->arena, CONTAINER_NAME, sandbox->id, sandbox->attempt);
}

const char *docker_shelved_name(const char *data_dir, enum shelf shelf, const char *name, struct arena *arena)
{
    const char *node = docker_node(data_dir, arena);
    return shelf == SHELF_VOLUMES ? arena_format(arena, "shoal-%s-%s", node, name)
                                  : arena_format(arena, "localhost/shoal-%s:%s", node, name);
}

static const char *source_of(const struct launch *launch, const struct shown *shown, struct error *error)
{
    const char *source = shown->mount.host, *data_dir = launch->sandbox->data_dir;
    if (shown->volume)
        return docker_shelved_name(launch->order->job->tenant_dir, SHELF_VOLUMES, shown->volume, launch->arena);
    if (!shown->is_the_users)
        return source;
    DESCRIPTOR_AUTO int checked = launch_open_mount(launch, &shown->mount, &source, error);
    const char *held = checked >= 0 ? private_directory_below(data_dir, source) : NULL;
    if (held)
        error_set(error, STATUS_FORBIDDEN, "cannot mount %s in a container: it holds the broker's %s directory", source,
                  held);
    else if (checked >= 0)
        return source;
    return NULL;
}

static bool emit_mounts(const struct launch *launch, struct buffer *out, struct error *error)
{
    emit_open(out, "Mounts", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&launch->shown, struct shown); index++) {
        const struct shown *shown = &BUFFER_ITEMS(&launch->shown, struct shown)[index];
        const char *source = source_of(launch, shown, error);
        if (!source)
            return false;
        /* Podman joins these into a list of options, where they could add one. */
        if (strpbrk(source, ",\"\n") || strpbrk(shown->mount.guest, ",\"\n"))
            return fail(error, STATUS_UNSUPPORTED,
                        "cannot mount %s at %s: an engine takes no comma, quote or line break there", source,
                        shown->mount.guest);
        emit_open(out, NULL, '{');
        emit_text(out, "Type", shown->volume ? "volume" : "bind");
        emit_text(out, "Source", source);
        emit_text(out, "Target", shown->mount.guest);
        emit_boolean(out, "ReadOnly", shown->mount.is_read_only);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    return true;
}

static bool emit_host_configuration(const struct launch *launch, struct buffer *out, struct error *error)
{
    const struct resources *resources = &launch->plan->resources;
    emit_open(out, "HostConfig", '{');
    emit_text(out, "NetworkMode", launch_has_own_network(launch) ? "none" : "host");
    /* The supervisor has to be process 1. */
    buffer_append_text(out, ",\"Init\":false,\"IpcMode\":\"private\",\"CapDrop\":[\"NET_RAW\",\"MKNOD\"],"
                            "\"SecurityOpt\":[\"no-new-privileges\"]");
    emit_number_if(out, "Memory", resources->memory_mb << 20);
    emit_number_if(out, "MemorySwap", resources->memory_mb << 20);
    emit_number_if(out, "PidsLimit", resources->processes);
    emit_number_if(out, "CpuPeriod", resources->millicores ? 100000 : 0);
    emit_number_if(out, "CpuQuota", resources->millicores * 100);
    bool is_valid = emit_mounts(launch, out, error);
    emit_close(out, '}');
    return is_valid;
}

/* An engine that cannot enforce a limit drops it and carries on, so it is asked first. */
static bool check_limits(const struct resources *resources, struct engine *engine)
{
    const struct {
        uint64_t value;
        const char *ability, *what;
    } limits[] = { { resources->millicores, "CpuCfsQuota", "CPU" },
                   { resources->memory_mb, "MemoryLimit", "memory" },
                   { resources->processes, "PidsLimit", "processes" } };
    if ((resources->millicores || resources->memory_mb || resources->processes) &&
        !engine_call(engine, "GET", NO_SLICE, "/info"))
        return false;
    for (size_t index = 0; index < COUNT_OF(limits); index++)
        if (limits[index].value && !scan_is_true(scan_get(engine->reply, limits[index].ability)))
            return fail(engine->error, STATUS_UNSUPPORTED,
                        "cannot enforce the limit on %s: the engine has no cgroup controller for it",
                        limits[index].what);
    return true;
}

bool container_create(struct launch *launch, struct engine *engine, const char *image)
{
    BUFFER_AUTO struct buffer body = { 0 };
    emit_open(&body, NULL, '{');
    emit_text(&body, "Image", image);
    buffer_append_text(&body, ",\"Entrypoint\":[\"" GUEST_AGENT
                              "\"],\"Cmd\":[\"supervise\",\"--in-container\"],\"User\":\"0:0\","
                              "\"WorkingDir\":\"/\",\"Healthcheck\":{\"Test\":[\"NONE\"]}");
    emit_open(&body, "Labels", '{');
    emit_text(&body, NODE_LABEL, docker_node(launch->sandbox->data_dir, launch->arena));
    emit_text(&body, SANDBOX_LABEL, launch->sandbox->id);
    emit_text(&body, "shoal.session", launch->order->session_id);
    emit_text(&body, "shoal.name", launch->order->name);
    emit_close(&body, '}');
    if (!emit_host_configuration(launch, &body, engine->error) || !check_limits(&launch->plan->resources, engine))
        return false;
    emit_close(&body, '}');
    engine->patience_seconds = ENGINE_SLOW_SECONDS;
    return engine_call(engine, "POST", buffer_slice(&body), "/containers/create?name=%s",
                       docker_container_name(launch->sandbox)) ||
           fail_within(engine->error, "cannot create the container");
}
