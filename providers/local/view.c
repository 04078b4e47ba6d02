#include "providers/local/view.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/content.h"
#include "common/file.h"
#include "common/tree.h"

#define ADD(...) WRAP(view->launch, __VA_ARGS__)
#define FORMAT(...) arena_format(view->launch->arena, __VA_ARGS__)

enum {
    COPIED_SIZE_MAX = 256 * 1024,
    COPIES_MAX = 12, /* Each takes one of the launch's descriptors, and mounts and ports need the rest. */
};

static const char *const system_directories[] = { "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };

/*
 * /etc is shown by name, never whole. Under a broker run by root the sandbox's user owns root's files, and under any
 * user /etc holds registry and proxy credentials.
 */
static const char system_settings[] = "/etc/{alternatives,ld.so.cache,localtime,os-release,debian_version,mime.types,"
                                      "protocols,services,fonts,terminfo/?,java-*,python3.*/sitecustomize.py,"
                                      "ssl/certs,ssl/openssl.cnf,ca-certificates/extracted,pki/tls/certs,pki/ca-trust}";

struct view {
    struct launch *launch;
    const char *kept;
    struct buffer layers; /* Of struct mount: the host's directories whose content a stranger may have made. */
    struct error *error;
};

static const char *pass(struct view *view, int descriptor)
{
    return FORMAT("%d", launch_pass(view->launch, descriptor));
}

static void add_layer(struct view *view, const char *host, const char *guest)
{
    struct mount layer = { host, guest };
    BUFFER_PUSH(&view->layers, layer);
}

/* bubblewrap makes a mount point while it can still see the host, so a link on the way there could lead out. */
static bool check_no_link(struct view *view, const char *guest)
{
    for (size_t index = 0; index < BUFFER_COUNT(&view->layers, struct mount); index++) {
        const struct mount *layer = &BUFFER_ITEMS(&view->layers, struct mount)[index];
        if (!path_is_within(guest, layer->guest))
            continue;
        char *path = FORMAT("%s%s", layer->host, guest + (strcmp(layer->guest, "/") == 0 ? 0 : strlen(layer->guest)));
        for (struct stat status; strlen(path) > strlen(layer->host); *strrchr(path, '/') = '\0')
            if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
                return fail(view->error, STATUS_FORBIDDEN, "cannot mount at %s: a symbolic link is in that path",
                            guest);
    }
    return true;
}

/* A mount point cannot be renamed, so each directory on the way becomes one: the cover cannot be slipped. */
static void pin_way(struct view *view, const char *hidden, const char *host, const char *guest)
{
    const char *below = hidden + strlen(host);
    for (const char *slash = *below ? strchr(below + 1, '/') : NULL; slash; slash = strchr(slash + 1, '/'))
        ADD("--bind", FORMAT("%.*s", (int)(slash - hidden), hidden),
            FORMAT("%s%.*s", guest, (int)(slash - below), below));
}

/* Covers the data and content directories where the mount of `host` at `guest` would show them. */
static void hide_private_directories(struct view *view, const char *host, const char *guest, bool is_writable)
{
    const char *data_dir = view->launch->sandbox->data_dir;
    const char *const hidden[] = { data_dir, content_apart(data_dir, view->launch->arena) };
    /* All the ways first, since one may lead over the other's cover. */
    for (size_t index = 0; is_writable && index < COUNT_OF(hidden); index++)
        if (hidden[index] && path_is_within(hidden[index], host))
            pin_way(view, hidden[index], host, guest);
    for (size_t index = 0; index < COUNT_OF(hidden); index++)
        if (hidden[index] && path_is_within(hidden[index], host)) {
            const char *cover = FORMAT("%s%s", guest, hidden[index] + strlen(host));
            ADD("--tmpfs", cover, "--remount-ro", cover);
        }
}

static void show_system_directories(struct view *view)
{
    for (size_t index = 0; index < COUNT_OF(system_directories); index++) {
        const char *path = system_directories[index];
        char target[PATH_MAX];
        ssize_t size = readlink(path, target, sizeof target);
        if (size > 0) {
            ADD("--symlink", FORMAT("%.*s", (int)size, target), path);
        } else if (errno == EINVAL) {
            ADD("--ro-bind", path, path);
            hide_private_directories(view, path, path, false);
        }
    }
}

/* bubblewrap reads the whole mount table for each bind, so copying a small file is much faster. */
static void show_setting(struct view *view, const char *path)
{
    struct stat status;
    bool is_small = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= COPIED_SIZE_MAX;
    bool has_room = view->launch->descriptor_count < DESCRIPTOR_FIRST_EXTRA + COPIES_MAX;
    int descriptor = is_small && has_room ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0)
        ADD("--file", pass(view, descriptor), path);
    else
        ADD("--ro-bind-try", path, path);
}

static bool show_host_system(struct view *view)
{
    if (!directory_make_shared(FORMAT("%s" GUEST_WORKSPACE, view->kept), view->error) ||
        !directory_make_shared(FORMAT("%s/tmp", view->kept), view->error))
        return false;
    mkdir(FORMAT("%s" GUEST_HOME, view->kept), 0755);
    add_layer(view, view->kept, "/");
    if (!view->launch->workspace)
        ADD("--bind", FORMAT("%s" GUEST_WORKSPACE, view->kept), GUEST_WORKSPACE);
    ADD("--bind", FORMAT("%s/tmp", view->kept), "/tmp");
    ADD("--symlink", "/tmp", "/var/tmp", "--dir", "/etc", "--dir", "/etc/ssl");
    show_system_directories(view);
    glob_t found = { 0 };
    glob(system_settings, GLOB_BRACE, NULL, &found);
    for (size_t index = 0; index < found.gl_pathc; index++)
        show_setting(view, FORMAT("%s", found.gl_pathv[index]));
    globfree(&found);
    return true;
}

static bool can_hold_upper(const char *directory)
{
    struct statfs system;
    struct utsname kernel;
    return uname(&kernel) == 0 && strverscmp(kernel.release, "5.11") >= 0 && statfs(directory, &system) == 0 &&
           system.f_type != OVERLAYFS_SUPER_MAGIC && system.f_type != NFS_SUPER_MAGIC &&
           setxattr(directory, "user.shoal", "", 0, 0) == 0;
}

bool view_has_overlays(const struct launch *launch)
{
    static atomic_int known; /* 1 for no, 2 for yes. */
    if (known)
        return known == 2;
    BUFFER_AUTO struct buffer help = { 0 };
    struct error ignored;
    DESCRIPTOR_AUTO int output = descriptor_holding(NO_SLICE);
    struct process_plan plan = { (const char *[]){ "bwrap", "--help", NULL }, .descriptors = { -1, output, output },
                                 .descriptor_count = 3 };
    pid_t process = process_start(&plan, &ignored);
    if (process > 0 && process_wait(process) == 0 && lseek(output, 0, SEEK_SET) == 0 &&
        descriptor_read_all(output, SIZE_MAX, &help, &ignored))
        known = strstr(buffer_text(&help), "--overlay") && can_hold_upper(launch->files) ? 2 : 1;
    return known == 2;
}

static const char *find_image(struct view *view)
{
    const char *image = view->launch->image, *data_dir = view->launch->sandbox->data_dir;
    const char *content_dir = content_directory(data_dir, view->launch->arena);
    char real[PATH_MAX];
    struct stat status;
    if (image[0] != '/' || !realpath(image, real) || stat(real, &status) < 0 || !S_ISDIR(status.st_mode))
        error_set(view->error, STATUS_UNSUPPORTED,
                  "the local provider's image is a directory that holds a root file system, and '%s' is none; for a "
                  "container image, use --provider docker",
                  image);
    else if (path_is_within(data_dir, real) || path_is_within(real, data_dir))
        error_set(view->error, STATUS_FORBIDDEN, "the image %s overlaps the broker's data directory", image);
    else if (path_is_within(content_dir, real) || path_is_within(real, content_dir))
        error_set(view->error, STATUS_FORBIDDEN, "the image %s overlaps the broker's content directory", image);
    else
        return FORMAT("%s", real);
    return NULL;
}

/* The image itself is never written to: changes go to an overlay's upper directory, or else to a whole copy. */
static bool show_image(struct view *view)
{
    const char *image = find_image(view), *upper = FORMAT("%s/upper", view->kept),
               *copy = FORMAT("%s/root", view->kept);
    const char *work = FORMAT("%s/work", view->launch->files);
    if (!image || !directory_make(view->kept, view->error))
        return false;
    if (access(upper, F_OK) == 0 || (access(copy, F_OK) != 0 && view_has_overlays(view->launch))) {
        if (!directory_make_shared(upper, view->error) || !directory_make(work, view->error))
            return false;
        ADD("--overlay-src", image, "--overlay", upper, work, "/");
        add_layer(view, image, "/");
        add_layer(view, upper, "/");
    } else {
        if (access(copy, F_OK) != 0 && !tree_copy(image, copy, view->error))
            return false;
        ADD("--bind", copy, "/");
        add_layer(view, copy, "/");
    }
    ADD("--dir", GUEST_WORKSPACE, "--dir", "/tmp");
    return check_no_link(view, GUEST_WORKSPACE) && check_no_link(view, "/tmp") && check_no_link(view, "/proc") &&
           check_no_link(view, "/dev");
}

static bool show_workspace(struct view *view)
{
    const struct launch *launch = view->launch;
    const char *work = FORMAT("%s/workspace-work", launch->files);
    if (!launch->workspace)
        return true;
    add_layer(view, launch->workspace, GUEST_WORKSPACE);
    if (!launch->workspace_layers.count) {
        ADD("--bind", launch->workspace, GUEST_WORKSPACE);
        return true;
    }
    for (size_t index = 0; index < launch->workspace_layers.count; index++) {
        ADD("--overlay-src", launch->workspace_layers.items[index]);
        add_layer(view, launch->workspace_layers.items[index], GUEST_WORKSPACE);
    }
    ADD("--overlay", launch->workspace, work, GUEST_WORKSPACE);
    return directory_make(work, view->error);
}

static bool make_up_file(struct view *view, const char *path, const char *content)
{
    int descriptor = descriptor_holding(slice_of(content));
    if (descriptor < 0)
        return fail_errno(view->error, "cannot make %s", path);
    ADD("--file", pass(view, descriptor), path);
    return check_no_link(view, path);
}

static bool copy_host_file(struct view *view, const char *path)
{
    BUFFER_AUTO struct buffer content = { 0 };
    return !file_read(AT_FDCWD, path, SIZE_MAX, &content, view->error) ||
           make_up_file(view, path, buffer_text(&content));
}

static bool make_up_settings(struct view *view, const char *user, unsigned id)
{
    if (user && (!make_up_file(view, "/etc/passwd",
                               FORMAT("%s:x:%u:%u:%s:" GUEST_HOME ":/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
                                      user, id, id, user)) ||
                 !make_up_file(view, "/etc/group", FORMAT("%s:x:%u:\nnogroup:x:65534:\n", user, id))))
        return false;
    if (launch_has_own_network(view->launch))
        return make_up_file(view, "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n");
    return copy_host_file(view, "/etc/hosts") && copy_host_file(view, "/etc/resolv.conf");
}

static bool show_mount(struct view *view, const struct shown *shown)
{
    const struct mount *mount = &shown->mount;
    const char *real = mount->host;
    if (!check_no_link(view, mount->guest))
        return false;
    if (shown->is_the_users) {
        int descriptor = launch_open_mount(view->launch, mount, &real, view->error);
        if (descriptor < 0)
            return false;
        ADD(mount->is_read_only ? "--ro-bind-fd" : "--bind-fd", pass(view, descriptor), mount->guest);
        hide_private_directories(view, real, mount->guest, !mount->is_read_only);
    } else {
        ADD(mount->is_read_only ? "--ro-bind" : "--bind", mount->host, mount->guest);
    }
    add_layer(view, real, mount->guest);
    return true;
}

static bool build(struct view *view, const char *user, unsigned user_id)
{
    struct launch *launch = view->launch;
    if (launch->snapshot.name &&
        !tree_copy(FORMAT("%s/" SHELF_FILES, launch->snapshot.directory), view->kept, view->error))
        return false;
    if (!(launch->image ? show_image(view) : show_host_system(view)) || !show_workspace(view) ||
        !make_up_settings(view, user, user_id))
        return false;
    ADD("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev");
    for (size_t index = 0; index < BUFFER_COUNT(&launch->shown, struct shown); index++)
        if (!show_mount(view, &BUFFER_ITEMS(&launch->shown, struct shown)[index]))
            return false;
    if (!launch->image)
        ADD("--remount-ro", "/");
    return true;
}

bool view_build(struct launch *launch, const char *user, unsigned user_id, struct error *error)
{
    struct view view = { launch, arena_format(launch->arena, "%s/" KEPT_DIRECTORY, launch->files), .error = error };
    bool is_built = build(&view, user, user_id);
    buffer_fini(&view.layers);
    return is_built;
}
