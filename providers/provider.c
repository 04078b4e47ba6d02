#include "providers/provider.h"

#include "common/emit.h"
#include "providers/boxlite/boxlite.h"
#include "providers/cloudflare/cloudflare.h"
#include "providers/daytona/daytona.h"
#include "providers/docker/docker.h"
#include "providers/docker_sbx/docker_sbx.h"
#include "providers/e2b/e2b.h"
#include "providers/fly/fly.h"
#include "providers/instabox/instabox.h"
#include "providers/local/local.h"
#include "providers/process/process.h"
#include "providers/sandbank_cloud/sandbank_cloud.h"

const struct provider *const providers[] = {
    &local_provider,
    &docker_provider,
    &process_provider,
    &e2b_provider,
    &agent_next_provider,
    &fly_provider,
    &daytona_provider,
    &boxlite_provider,
    &cloudflare_provider,
    &instabox_provider,
    &sandbank_cloud_provider,
    &docker_sbx_provider,
    NULL,
};

/* In the order of their bits. */
static const struct {
    const char *name, *covers;
} capabilities[] = {
    { "exec.stream", "streamed exec" },
    { "terminal", "terminals" },
    { "port.expose", "exposing ports" },
    { "sleep", "sleep and wake" },
    { "snapshot", "snapshots" },
    { "volumes", "volumes" },
    { "isolation", "mounts, images, users, skills or a closed network" },
    { "resources", "limits on CPU, memory or processes" },
    { "exec.user", "more than one user" },
    { "workspace.snapshot", "workspaces" },
    { "workspace.live", "syncing a workspace while the sandbox runs" },
    { "network.closed", "a closed network, which --allow-host and --network none need" },
    { "port.public", "public URLs" },
    { "remote", "running on another machine" },
};

const struct provider *provider_find(const char *name)
{
    const struct provider *const *provider = providers;
    while (*provider && strcmp((*provider)->name, name) != 0)
        provider++;
    return *provider;
}

bool provider_check(const struct provider *provider, unsigned needed, struct error *error)
{
    unsigned missing = needed & ~provider->capabilities;
    return !missing || fail(error, STATUS_UNSUPPORTED, "the %s provider does not support %s", provider->name,
                            capabilities[__builtin_ctz(missing)].covers);
}

static unsigned needs_of(const struct plan *plan)
{
    const struct resources *resources = &plan->resources;
    bool needs_walls = plan->mount_count || plan->image || plan->user || plan->skills.count || plan->hosts.count ||
                       scan_count(scan_get(plan->sidecar, "repositories")) ||
                       (plan->network && !plan_has_host_network(plan));
    bool needs_closing = plan->hosts.count || (plan->network && !plan_has_host_network(plan));
    return (needs_walls ? CAN_ISOLATE : 0) | (needs_closing ? CAN_CLOSE_NETWORK : 0) |
           (plan->workspace.name ? CAN_TAKE_WORKSPACE : 0) | (plan->port_count ? CAN_EXPOSE : 0) |
           (plan->snapshot ? CAN_SNAPSHOT : 0) | (plan->volume_count ? CAN_KEEP_VOLUMES : 0) |
           (resources->millicores || resources->memory_mb || resources->processes ? CAN_LIMIT : 0) |
           (plan->user && strchr(plan->user, ':') ? CAN_SWITCH_USERS : 0);
}

static bool can_carry_out(const struct provider *provider, const struct plan *plan, struct error *error)
{
    return provider_check(provider, needs_of(plan), error) &&
           (!provider->accepts || provider->accepts(provider, plan, error));
}

const char *provider_warning(const struct provider *provider, const struct plan *plan, struct arena *arena)
{
    bool is_open = (provider->capabilities & (CAN_ISOLATE | CAN_CLOSE_NETWORK)) == CAN_ISOLATE;
    return is_open && !plan->network
               ? arena_format(arena,
                              "the %s provider cannot close a sandbox's network, so this one can reach the internet; "
                              "--network host says that this is meant",
                              provider->name)
               : NULL;
}

const struct provider *provider_choose(const char *name, const struct plan *plan, struct error *error)
{
    const struct provider *provider = name ? provider_find(name) : providers[0];
    if (provider)
        return can_carry_out(provider, plan, error) ? provider : NULL;
    BUFFER_AUTO struct buffer names = { 0 };
    for (const struct provider *const *other = providers; *other; other++)
        buffer_format(&names, "%s%s", names.size ? ", " : "", (*other)->name);
    error_set(error, STATUS_UNSUPPORTED, "there is no provider '%.100s'; the providers are: %s", name,
              buffer_text(&names));
    return NULL;
}

void provider_describe(const struct provider *provider, struct buffer *out)
{
    emit_open(out, NULL, '{');
    emit_text(out, "name", provider->name);
    emit_open(out, "capabilities", '[');
    for (size_t bit = 0; bit < COUNT_OF(capabilities); bit++)
        if (provider->capabilities & 1u << bit)
            emit_text(out, NULL, capabilities[bit].name);
    buffer_append_text(out, "]}");
}
