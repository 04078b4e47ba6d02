#include "agent-client/sandbox/wrapper.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/conduit.h"
#include "common/file.h"
#include "common/sandbox_files.h"

#define RENDEZVOUS LINK_DIRECTORY "/" RENDEZVOUS_SOCKET

static bool write_text(const char *path, const char *text)
{
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CLOEXEC);
    return file >= 0 && descriptor_write_all(file, slice_of(text));
}

/* A sandbox of root's owns the host's /dev/null and its like, and could change their modes. Read-only, it cannot. */
static bool protect_devices(struct error *error)
{
    struct statvfs devices;
    bool is_apart = unshare(CLONE_NEWNS) == 0 ||
                    (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_text("/proc/self/setgroups", "deny") &&
                     write_text("/proc/self/uid_map", "0 0 1") && write_text("/proc/self/gid_map", "0 0 1"));
    if (!is_apart || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 || statvfs("/dev", &devices) < 0 ||
        mount("/dev", "/dev", NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount(NULL, "/dev", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | (devices.f_flag & (MS_NOSUID | MS_NOEXEC)), NULL) <
            0)
        return fail_errno(error, "cannot make a mount namespace in which /dev is read-only");
    return true;
}

/* The wrapper joins, and the monitor does not: it has to survive the sandbox running out of memory. */
static bool join_cgroups(const void *context)
{
    const struct words *files = context;
    for (size_t index = 0; index < files->count; index++)
        if (!write_text(files->items[index], "0"))
            return false;
    return true;
}

static void close_descriptors(struct wrapper *wrapper)
{
    for (int index = 1; index < wrapper->descriptor_count; index++)
        if (wrapper->descriptors[index] != STDIN_FILENO)
            descriptor_close(&wrapper->descriptors[index]);
}

pid_t wrapper_start(struct wrapper *wrapper, struct error *error)
{
    struct process_plan plan = { wrapper->command.items, .descriptor_count = wrapper->descriptor_count,
                                 .prepare = join_cgroups, .context = &wrapper->cgroups };
    memcpy(plan.descriptors, wrapper->descriptors, sizeof plan.descriptors);
    pid_t process = !wrapper->protects_devices || protect_devices(error) ? process_start(&plan, error) : -1;
    if (process < 0 && wrapper->cgroups.count)
        error_add_context(error, "in its cgroup");
    close_descriptors(wrapper);
    return process;
}

int wrapper_listen(struct error *error)
{
    unlink(RENDEZVOUS);
    return listen_at_path(RENDEZVOUS, error);
}

void wrapper_hand_over(struct wrapper *wrapper, int *listener)
{
    DESCRIPTOR_AUTO int caller = accept4(*listener, NULL, NULL, SOCK_CLOEXEC);
    if (caller < 0)
        return;
    unlink(RENDEZVOUS);
    descriptor_close(listener);
    descriptors_send(caller, wrapper->descriptors, wrapper->descriptor_count);
    close_descriptors(wrapper);
}
