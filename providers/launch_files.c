/* What a sandbox is shown of the host's files. */
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "common/content.h"
#include "common/file.h"
#include "common/tree.h"
#include "providers/launch.h"
#include "providers/skills/skills.h"

int launch_open_mount(const struct launch *launch, const struct mount *mount, const char **real, struct error *error)
{
    /* By descriptor, so that what is checked can be what gets mounted. */
    int descriptor = open(mount->host, O_PATH | O_CLOEXEC);
    char path[PATH_MAX] = "";
    if (descriptor < 0 ||
        readlink(arena_format(launch->arena, "/proc/self/fd/%d", descriptor), path, sizeof path - 1) < 0)
        error_set_errno(error, "cannot mount %s", mount->host);
    else if (launch->order->refuses_links && strcmp(path, mount->host) != 0)
        error_set(error, STATUS_FORBIDDEN, "cannot mount %s again: its path now goes through a link", mount->host);
    else if (path_is_within(path, launch->sandbox->data_dir))
        error_set(error, STATUS_FORBIDDEN, "cannot mount %s: it is in the broker's data directory", mount->host);
    else if (path_is_within(path, content_directory(launch->sandbox->data_dir, launch->arena)))
        error_set(error, STATUS_FORBIDDEN, "cannot mount %s: it is in the broker's content directory", mount->host);
    else if (strcmp(path, "/") == 0 || path_is_within(path, "/proc"))
        error_set(error, STATUS_FORBIDDEN, "cannot mount %s: it would show the host's processes", mount->host);
    else {
        *real = arena_text(launch->arena, slice_of(path));
        return descriptor;
    }
    descriptor_close(&descriptor);
    return -1;
}

/* An outer mount goes before those within it, or it would hide them. */
void launch_show(struct launch *launch, struct shown shown)
{
    BUFFER_PUSH(&launch->shown, shown);
    struct shown *all = BUFFER_ITEMS(&launch->shown, struct shown);
    size_t index = BUFFER_COUNT(&launch->shown, struct shown) - 1;
    for (; index && strlen(all[index - 1].mount.guest) > strlen(shown.mount.guest); index--)
        all[index] = all[index - 1];
    all[index] = shown;
}

void launch_show_own(struct launch *launch, const char *host, const char *guest)
{
    launch_show(launch, (struct shown){ { host, guest, true } });
}

bool launch_show_asked(struct launch *launch, struct shown shown, struct error *error)
{
    const char *guest = shown.mount.guest;
    launch_show(launch, shown);
    return (!path_is_within(GUEST_ROOT, guest) && !path_is_within(guest, GUEST_ROOT) &&
            !path_is_within(guest, "/proc")) ||
           fail(error, STATUS_FORBIDDEN, "cannot mount at %s, which the sandbox needs for itself", guest);
}

static bool show_volume(struct launch *launch, struct mount mount, struct error *error)
{
    struct shelved volume;
    if (!shelf_locate(&volume, launch->order->job, SHELF_VOLUMES, mount.host, launch->arena, error) ||
        !shelf_find(&volume, launch->order->provider, error))
        return false;
    mount.host = arena_format(launch->arena, "%s/" SHELF_FILES, volume.directory);
    return launch_show_asked(launch, (struct shown){ mount, volume.name }, error);
}

/* A copy, so that the registry can change while the sandbox runs. */
static bool show_skill(struct launch *launch, const char *wanted, struct words *names, struct error *error)
{
    struct actor_job *job = launch->order->job;
    const char *source = skills_locate(job, wanted);
    if (!source) {
        *error = job->error;
        return false;
    }
    const char *name = strrchr(source, '/') + 1, *shelf = arena_format(launch->arena, "%s/skills", launch->files);
    const char *copy = arena_format(launch->arena, "%s/%s", shelf, name);
    if (words_have(*names, name))
        return true;
    words_add(names, name, launch->arena);
    launch_show_own(launch, copy, arena_format(launch->arena, GUEST_SKILLS "/%s", name));
    return directory_make(shelf, error) && tree_copy(source, copy, error);
}

bool launch_gather_files(struct launch *launch, struct words *skills, struct error *error)
{
    const struct plan *plan = launch->plan;
    const char *link = SANDBOX_PATH(launch->sandbox, LINK_DIRECTORY);
    launch_show_own(launch, launch->agent_program, GUEST_AGENT);
    /* The directory rather than the socket, so that a restarted broker's new socket appears in it. */
    if (*launch->order->token)
        launch_show_own(launch, arena_format(launch->arena, "%s/" BROKER_SOCKET_DIRECTORY, launch->sandbox->data_dir),
                        GUEST_SOCKETS);
    if (access(link, F_OK) == 0)
        launch_show_own(launch, link, GUEST_LINK);
    for (size_t index = 0; index < plan->mount_count; index++)
        if (!launch_show_asked(launch, (struct shown){ plan->mounts[index], .is_the_users = true }, error))
            return false;
    for (size_t index = 0; index < plan->volume_count; index++)
        if (!show_volume(launch, plan->volumes[index], error))
            return false;
    for (size_t index = 0; index < plan->skills.count; index++)
        if (!show_skill(launch, plan->skills.items[index], skills, error))
            return false;
    if (plan->sidecar.kind)
        launch_show_repositories(launch, skills);
    return true;
}
