#include "providers/local/local.h"

#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "common/units.h"
#include "providers/local/cgroup.h"
#include "providers/local/seccomp.h"
#include "providers/local/view.h"

enum {
    ORDINARY_ID = 1000,
};

/* Whatever its name and number inside, the one user is the broker's own outside, and has no capabilities. */
static unsigned choose_user(const struct launch *launch, const char **name)
{
    struct error ignored;
    uint64_t id;
    *name = launch->plan->user ?: launch->image ? "root" : "agent";
    if (!units_count(*name, &id, &ignored))
        return strcmp(*name, "root") == 0 ? 0 : ORDINARY_ID;
    *name = id ? "agent" : "root";
    return (unsigned)id;
}

static bool prepare(struct launch *launch, struct error *error)
{
    const char *program = process_find("bwrap", launch->arena), *user;
    unsigned user_id = choose_user(launch, &user);
    const char *id = arena_format(launch->arena, "%u", user_id);
    if (!program)
        return fail(error, STATUS_NOT_FOUND,
                    "bubblewrap (bwrap) is not on the broker's PATH. Install it (apt install bubblewrap), or run "
                    "without isolation with --provider process");
    int filter = seccomp_filter_open(error);
    if (filter < 0)
        return false;
    WRAP(launch, program, "--unshare-all", "--unshare-user", "--uid", id, "--gid", id, "--cap-drop", "ALL");
    WRAP(launch, "--hostname", "sandbox", "--new-session", "--die-with-parent", "--as-pid-1", "--chdir", "/");
    WRAP(launch, "--seccomp", arena_format(launch->arena, "%d", launch_pass(launch, filter)));
    if (!launch_has_own_network(launch))
        WRAP(launch, "--share-net");
    if (!view_build(launch, launch->image && !user_id ? NULL : user, user_id, error) || !cgroups_make(launch, error))
        return false;
    WRAP(launch, "--", GUEST_AGENT);
    if (geteuid() == 0)
        words_add(&launch->monitor_options, "--protect-devices", launch->arena);
    return true;
}

static enum sync_form sync_form(const struct launch *launch)
{
    return view_has_overlays(launch) ? SYNC_OVERLAY : SYNC_COPY;
}

static bool make_snapshot(const struct sandbox *sandbox, const struct shelved *snapshot, struct error *error)
{
    return tree_copy(SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" KEPT_DIRECTORY, sandbox->attempt),
                     arena_format(sandbox->arena, "%s/" SHELF_FILES, snapshot->directory), error);
}

static bool make_volume(const struct shelved *volume, struct error *error)
{
    return directory_make_shared(arena_format(volume->arena, "%s/" SHELF_FILES, volume->directory), error);
}

#define OR_UNISOLATED " Or run without isolation, with --provider process."

static const char *advise(const char *complaint)
{
    if (strstr(complaint, "uid map") || strstr(complaint, "RTM_NEWADDR") || strstr(complaint, "RTM_NEWLINK"))
        return "AppArmor denies user namespaces to bwrap, as stock Ubuntu 24.04 does. Allow them for that one program: "
               "write 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' to "
               "/etc/apparmor.d/bwrap and run 'sudo apparmor_parser -r /etc/apparmor.d/bwrap'." OR_UNISOLATED;
    if (strstr(complaint, "namespace") || strstr(complaint, "mount proc"))
        return "User namespaces are not available. Set the sysctls kernel.unprivileged_userns_clone=1 and "
               "user.max_user_namespaces above 0; in a container, its seccomp and AppArmor profiles must allow them, "
               "and /proc must be unmasked." OR_UNISOLATED;
    if (strstr(complaint, "overlay"))
        return "An image needs Linux 5.11 or later, and a data directory on a file system that can hold an overlay's "
               "upper layer, as an overlay itself cannot.";
    if (strstr(complaint, "Unknown option"))
        return "This bubblewrap is too old: install 0.10 or later, or a build with the fix for CVE-2024-42472.";
    return NULL;
}

const struct provider local_provider = {
    .name = "local",
    .capabilities = CAN_STREAM | CAN_OPEN_TERMINAL | CAN_EXPOSE | CAN_SLEEP | CAN_SNAPSHOT | CAN_KEEP_VOLUMES |
                    CAN_ISOLATE | CAN_LIMIT | CAN_TAKE_WORKSPACE | CAN_SYNC_LIVE | CAN_CLOSE_NETWORK,
    .sync_form = sync_form,
    .prepare = prepare,
    .advise = advise,
    .ran_out_of_memory = cgroups_ran_out_of_memory,
    .release = cgroups_remove,
    .make_snapshot = make_snapshot,
    .make_volume = make_volume,
};
