/* From a plan to a sandbox at a service, with an outpost that waits for its bridge. */
#include <unistd.h>

#include "common/content.h"
#include "common/driver_files.h"
#include "common/file.h"
#include "common/outpost_files.h"
#include "providers/hosted/tenancy.h"

/* They describe the service's exec, and not the image. */
#define PASSING_VARIABLES "HOME USER LOGNAME MAIL PWD OLDPWD SHLVL _ SUDO_COMMAND SUDO_USER SUDO_UID SUDO_GID"
#define SYSTEM_AUTHORITIES "/etc/ssl/certs/ca-certificates.crt"

static const char *find_unsupported(const struct vendor *vendor, const struct plan *plan)
{
    for (size_t index = 0; index < plan->mount_count; index++)
        if (!plan->mounts[index].is_read_only)
            return "writable mounts, as it runs on another machine; use --workspace, or :ro for a copy";
    for (size_t index = 0; index < plan->volume_count; index++)
        if (plan->volumes[index].is_read_only)
            return "read-only volumes";
    return plan->resources.processes               ? "a limit on processes"
           : plan->image && !vendor->default_image ? "a choice of image"
                                                   : NULL;
}

bool hosted_accepts(const struct provider *provider, const struct plan *plan, struct error *error)
{
    const char *what = find_unsupported(provider->vendor, plan);
    return !what || fail(error, STATUS_UNSUPPORTED, "the %s provider does not support %s", provider->name, what);
}

static bool closes_network(const struct launch *launch)
{
    return launch->order->provider->capabilities & CAN_CLOSE_NETWORK && !plan_has_host_network(launch->plan);
}

static void ship(struct buffer *list, const char *host, const char *guest)
{
    emit_open(list, NULL, '{');
    emit_text(list, "host", host);
    emit_text(list, "guest", guest);
    emit_close(list, '}');
}

static bool ship_mount(const struct launch *launch, const struct mount *mount, struct buffer *list, struct error *error)
{
    const char *real;
    DESCRIPTOR_AUTO int checked = launch_open_mount(launch, mount, &real, error);
    if (checked < 0)
        return false;
    ship(list, real, mount->guest);
    const char *held = private_directory_below(launch->sandbox->data_dir, real);
    return !held || fail(error, STATUS_FORBIDDEN,
                         "cannot copy %s to another machine: it holds the broker's %s directory", real, held);
}

static bool attach_volume(struct launch *launch, const struct shown *shown, struct creation *creation,
                          struct error *error)
{
    struct shelved volume;
    if (!shelf_locate(&volume, launch->order->job, SHELF_VOLUMES, shown->volume, launch->arena, error))
        return false;
    creation->volumes[creation->volume_count++] =
        (struct attached_volume){ shelved_fact(&volume, "id"), shelved_fact(&volume, "name"), shown->mount.guest };
    words_add(&launch->owned, shown->mount.guest, launch->arena);
    return true;
}

/* What another provider would mount is attached, copied, or stood in for by the outpost. */
static bool sort_files(struct launch *launch, struct creation *creation, struct json *shipped, struct error *error)
{
    BUFFER_AUTO struct buffer list = { 0 };
    emit_open(&list, NULL, '[');
    for (size_t index = 0; index < BUFFER_COUNT(&launch->shown, struct shown); index++) {
        const struct shown *shown = &BUFFER_ITEMS(&launch->shown, struct shown)[index];
        const struct mount *mount = &shown->mount;
        if (shown->volume ? !attach_volume(launch, shown, creation, error)
                          : shown->is_the_users && !ship_mount(launch, mount, &list, error))
            return false;
        if (!shown->volume && !shown->is_the_users &&
            !slice_lists(SLICE(GUEST_AGENT " " GUEST_SOCKETS " " GUEST_LINK " " GUEST_STATE), ' ',
                         slice_of(mount->guest)))
            ship(&list, mount->host, mount->guest);
    }
    if (*launch->order->token && launch->order->public_url && !creation->closes_network)
        ship(&list, variable("SSL_CERT_FILE") ?: SYSTEM_AUTHORITIES, OUTPOST_AUTHORITIES);
    emit_close(&list, ']');
    scan_document(slice_of(arena_text(launch->arena, buffer_slice(&list))), shipped);
    return true;
}

static bool create(struct tenancy *tenancy, const struct creation *creation, const char *provider)
{
    struct remote *remote = &tenancy->remote;
    const struct vendor *vendor = remote->vendor;
    if (!file_write(arena_format(remote->arena, "%s/" USED_FILE, tenancy->sandbox->data_dir, provider), NO_SLICE))
        return fail_errno(remote->error, "cannot prepare the sandbox");
    if (!tenancy_store(tenancy))
        return false;
    if (vendor->create(remote, creation))
        return tenancy_store(tenancy) && (!vendor->await_ready || vendor->await_ready(remote));
    struct error failure = *remote->error;
    if (remote->id)
        tenancy_store(tenancy);
    else if (!remote->reply.may_have_acted)
        unlink(tenancy_path(tenancy->sandbox));
    *remote->error = failure;
    return fail_within(remote->error, "cannot create a sandbox from '%.100s'",
                       creation->snapshot ?: creation->image ?: "its image");
}

static void follow_image(struct launch *launch, struct words environment)
{
    for (size_t index = 0; index < environment.count; index++) {
        struct slice value = slice_of(environment.items[index]), name = slice_split(&value, '=');
        if (slice_is(name, "PATH") && value.size)
            launch->path = arena_format(launch->arena, GUEST_BIN ":%s", value.data);
        else if (value.data && !slice_lists(SLICE(PASSING_VARIABLES), ' ', name))
            words_add(&launch->environment, environment.items[index], launch->arena);
    }
}

bool hosted_prepare(struct launch *launch, struct error *error)
{
    const struct provider *provider = launch->order->provider;
    struct creation creation = { launch->image ?: provider->vendor->default_image,
                                 launch->snapshot.name ? shelved_fact(&launch->snapshot, "id") : NULL,
                                 launch->plan->resources, closes_network(launch) };
    TENANCY_AUTO struct tenancy tenancy = { 0 };
    struct words environment = { 0 };
    if (!tenancy_open(&tenancy, launch->sandbox, error) || !sort_files(launch, &creation, &tenancy.shipped, error) ||
        !create(&tenancy, &creation, provider->name) || !install_agent(&tenancy, launch->agent_program) ||
        !install_outpost(&tenancy, &environment))
        return false;
    follow_image(launch, environment);
    launch->user = launch->plan->user;
    /* A driven agent's state goes in once its user exists. */
    launch->awaits_files |= launch->plan->driven.kind;
    words_add(&launch->owned, GUEST_WORKSPACE, launch->arena);
    return true;
}
