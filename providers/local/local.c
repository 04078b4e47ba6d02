#include "providers/local/local.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/sandbox_files.h"

#define GUEST_ROOT "/run/shoal"
#define GUEST_AGENT "/run/shoal/bin/shoal-agent"
#define GUEST_SOCKETS "/run/shoal/socket"
#define GUEST_HOME "/tmp/home"
#define GUEST_PORT 7462
#define ADD(...) WORDS_ADD(&launch->wrapper, launch->arena, __VA_ARGS__)

static const char *const system_directories[] = { "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };

/*
 * /etc is shown by name, never whole. Under a broker run by root the sandbox's user owns root's files, and under any
 * user /etc holds registry and proxy credentials.
 */
static const char system_settings[] = "/etc/{alternatives,ld.so.cache,localtime,os-release,debian_version,mime.types,"
                                      "protocols,services,fonts,terminfo,java-*,perl,python3*,ssl/certs,"
                                      "ssl/openssl.cnf,ca-certificates,pki/tls/certs,pki/ca-trust}";

static const struct {
    const char *path, *content;
} made_up_files[] = {
    { "/etc/passwd", "agent:x:1000:1000:agent:" GUEST_HOME ":/bin/sh\nnobody:x:65534:65534::/:/bin/false\n" },
    { "/etc/group", "agent:x:1000:\nnogroup:x:65534:\n" },
    { "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n" },
};

/* Returns the number under which the wrapper will have the descriptor. */
static const char *pass_descriptor(struct launch *launch, int descriptor)
{
    launch->descriptors[launch->descriptor_count] = descriptor;
    return arena_format(launch->arena, "%d", DESCRIPTOR_FIRST_EXTRA + launch->descriptor_count++);
}

/* Covers the data directory if the mount of `host` at `guest` would show it. */
static void hide_data_directory(struct launch *launch, const char *host, const char *guest, bool is_writable)
{
    if (!path_is_within(launch->data_dir, host))
        return;
    const char *below = launch->data_dir + (strcmp(host, "/") == 0 ? 0 : strlen(host));
    /* A mount point cannot be renamed, so each directory on the way becomes one: the cover cannot be slipped. */
    for (const char *slash = strchr(below + 1, '/'); slash && is_writable; slash = strchr(slash + 1, '/'))
        ADD("--bind", arena_format(launch->arena, "%.*s", (int)(slash - launch->data_dir), launch->data_dir),
            arena_format(launch->arena, "%s%.*s", guest, (int)(slash - below), below));
    const char *cover = arena_format(launch->arena, "%s%s", guest, below);
    ADD("--tmpfs", cover, "--remount-ro", cover);
}

static void show_system(struct launch *launch)
{
    for (size_t index = 0; index < COUNT_OF(system_directories); index++) {
        const char *path = system_directories[index];
        char target[PATH_MAX];
        ssize_t size = readlink(path, target, sizeof target);
        if (size > 0) {
            ADD("--symlink", arena_text(launch->arena, (struct slice){ target, (size_t)size }), path);
        } else if (errno == EINVAL) {
            ADD("--ro-bind", path, path);
            hide_data_directory(launch, path, path, false);
        }
    }
    glob_t found = { 0 };
    glob(system_settings, GLOB_BRACE, NULL, &found);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        const char *path = arena_text(launch->arena, slice_of(found.gl_pathv[index]));
        ADD("--ro-bind-try", path, path);
    }
    globfree(&found);
}

static bool make_up_files(struct launch *launch, struct error *error)
{
    for (size_t index = 0; index < COUNT_OF(made_up_files); index++) {
        int descriptor = descriptor_holding(slice_of(made_up_files[index].content));
        if (descriptor < 0)
            return fail_errno(error, "cannot make %s", made_up_files[index].path);
        ADD("--file", pass_descriptor(launch, descriptor), made_up_files[index].path);
    }
    return true;
}

static bool add_mount(struct launch *launch, const struct mount *mount, struct error *error)
{
    if (path_is_within(GUEST_ROOT, mount->guest) || path_is_within(mount->guest, GUEST_ROOT) ||
        path_is_within(mount->guest, "/proc"))
        return fail(error, STATUS_FORBIDDEN, "cannot mount at %s, which the sandbox needs for itself", mount->guest);
    /* By descriptor, so that what is checked is what gets mounted. */
    int descriptor = open(mount->host, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, "cannot mount %s", mount->host);
    ADD(mount->is_read_only ? "--ro-bind-fd" : "--bind-fd", pass_descriptor(launch, descriptor), mount->guest);
    char real[PATH_MAX] = "";
    if (readlink(arena_format(launch->arena, "/proc/self/fd/%d", descriptor), real, sizeof real - 1) < 0)
        return fail_errno(error, "cannot mount %s", mount->host);
    if (launch->refuses_links && strcmp(real, mount->host) != 0)
        return fail(error, STATUS_FORBIDDEN, "cannot mount %s again: its path now goes through a link", mount->host);
    if (path_is_within(real, launch->data_dir))
        return fail(error, STATUS_FORBIDDEN, "cannot mount %s: it is in the broker's data directory", mount->host);
    if (strcmp(real, "/") == 0 || path_is_within(real, "/proc"))
        return fail(error, STATUS_FORBIDDEN, "cannot mount %s: it would show the host's processes", mount->host);
    hide_data_directory(launch, real, mount->guest, !mount->is_read_only);
    return true;
}

/* Outer mounts go first, or they would hide the ones within them. */
static bool add_mounts(struct launch *launch, struct error *error)
{
    const struct plan *plan = launch->plan;
    bool is_added[MOUNTS_MAX] = { false };
    for (size_t count = 0; count < plan->mount_count; count++) {
        size_t next = MOUNTS_MAX;
        for (size_t index = 0; index < plan->mount_count; index++)
            if (!is_added[index] &&
                (next == MOUNTS_MAX || strlen(plan->mounts[index].guest) < strlen(plan->mounts[next].guest)))
                next = index;
        is_added[next] = true;
        if (!add_mount(launch, &plan->mounts[next], error))
            return false;
    }
    return true;
}

static bool prepare(struct launch *launch, struct error *error)
{
    struct arena *arena = launch->arena;
    const char *program = process_find("bwrap", arena), *socket_name = strrchr(launch->socket, '/');
    if (!program)
        return fail(error, STATUS_NOT_FOUND,
                    "bubblewrap (bwrap) is not on the broker's PATH. Install it (apt install bubblewrap), or run "
                    "without isolation with --provider process");
    ADD(program, "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL");
    ADD("--hostname", "sandbox", "--new-session", "--die-with-parent", "--as-pid-1", "--chdir", "/");
    ADD("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", GUEST_HOME);
    ADD("--tmpfs", "/workspace", "--symlink", "/tmp", "/var/tmp");
    show_system(launch);
    /* The directory rather than the socket, so that a restarted broker's new socket appears in it. */
    ADD("--ro-bind", arena_format(arena, "%.*s", (int)(socket_name - launch->socket), launch->socket), GUEST_SOCKETS);
    ADD("--ro-bind", launch->agent_program, GUEST_AGENT);
    if (!make_up_files(launch, error) || !add_mounts(launch, error))
        return false;
    ADD("--remount-ro", "/", "--", GUEST_AGENT);
    if (geteuid() == 0)
        words_add(&launch->monitor_options, "--protect-devices", arena);
    launch->socket = arena_format(arena, GUEST_SOCKETS "%s", socket_name);
    launch->forward_port = GUEST_PORT;
    launch->url = arena_format(arena, "http://127.0.0.1:%d", GUEST_PORT);
    launch->home = GUEST_HOME;
    launch->path = GUEST_ROOT "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    launch->working_directory = "/workspace";
    return true;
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
    if (strstr(complaint, "Unknown option"))
        return "This bubblewrap is too old: install 0.10 or later, or a build with the fix for CVE-2024-42472.";
    return NULL;
}

const struct provider local_provider = {
    .name = "local", .isolates = true, .can_mount = true, .prepare = prepare, .advise = advise
};
