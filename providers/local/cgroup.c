#include "providers/local/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
/* In the attempt's files: their paths, as a JSON array. It is written first, so that none is ever unaccounted for. */
#define CGROUPS_FILE "cgroups"

enum {
    CPU_PERIOD_US = 100000,
    REMOVAL_PATIENCE_MS = 5000,
};

struct limit {
    const char *controller, *what;
    uint64_t value;
    const char *directory;
    bool is_unified;
};

static const char *read_text(const char *path, struct arena *arena)
{
    BUFFER_AUTO struct buffer content = { 0 };
    struct error ignored;
    file_read(AT_FDCWD, path, SIZE_MAX, &content, &ignored);
    return arena_text(arena, buffer_slice(&content));
}

static bool lists(struct slice line, char separator, const char *word)
{
    return slice_lists(slice_split(&line, '\n'), separator, slice_of(word));
}

/* This process's own cgroup in the hierarchy that has the controller; NULL if there is none. */
static char *own_cgroup(struct limit *limit, struct arena *arena)
{
    struct statfs root;
    limit->is_unified = statfs(CGROUP_ROOT, &root) == 0 && root.f_type == CGROUP2_SUPER_MAGIC;
    for (struct slice rest = slice_of(read_text("/proc/self/cgroup", arena)); rest.size;) {
        struct slice path = slice_split(&rest, '\n');
        slice_split(&path, ':');
        struct slice controllers = slice_split(&path, ':');
        if (limit->is_unified ? !controllers.size : lists(controllers, ',', limit->controller))
            return arena_format(arena, CGROUP_ROOT "%s%.*s%.*s", controllers.size ? "/" : "", SLICE_ARGS(controllers),
                                SLICE_ARGS(path));
    }
    return NULL;
}

static bool write_setting(const char *directory, const char *name, const char *value, struct arena *arena)
{
    DESCRIPTOR_AUTO int file = open(arena_format(arena, "%s/%s", directory, name), O_WRONLY | O_CLOEXEC);
    return file >= 0 && descriptor_write_all(file, slice_of(value));
}

/* Under version 2, a cgroup hands controllers to its children only while it has no process itself. */
static bool can_be_parent(const char *directory, const struct limit *limits, size_t count, struct arena *arena)
{
    if (access(arena_format(arena, "%s/cgroup.procs", directory), W_OK) != 0 || access(directory, W_OK) != 0)
        return false;
    if (!limits->is_unified)
        return true;
    /* Enabling cpu or pids in one that has processes would turn it into a tree of threads. Only the root has no type.
     */
    if (access(arena_format(arena, "%s/cgroup.type", directory), F_OK) == 0 &&
        *read_text(arena_format(arena, "%s/cgroup.procs", directory), arena))
        return false;
    for (const struct limit *limit = limits; limit < limits + count; limit++)
        if (!lists(slice_of(read_text(arena_format(arena, "%s/cgroup.subtree_control", directory), arena)), ' ',
                   limit->controller) &&
            !write_setting(directory, "cgroup.subtree_control", arena_format(arena, "+%s", limit->controller), arena))
            return false;
    return true;
}

/* The nearest place, from $SHOAL_CGROUP or the broker's own cgroup upwards. Version 2 has one hierarchy, which must
 * serve all the limits. */
static bool place(struct limit *limits, size_t count, struct limit *limit, const struct sandbox *sandbox,
                  struct error *error)
{
    struct arena *arena = sandbox->arena;
    char *parent = own_cgroup(limit, arena);
    if (limit->is_unified && variable("SHOAL_CGROUP"))
        parent = arena_format(arena, CGROUP_ROOT "%s", path_from_root(variable("SHOAL_CGROUP"), arena));
    limits->is_unified = limit->is_unified;
    for (; parent && strlen(parent) >= strlen(CGROUP_ROOT); *strrchr(parent, '/') = '\0')
        if (can_be_parent(parent, limits, count, arena)) {
            limit->directory = arena_format(arena, "%s/shoal-%s-%u", parent, sandbox->id, sandbox->attempt);
            return true;
        }
    return fail(error, STATUS_UNSUPPORTED,
                "cannot enforce the limit on %s: the broker's user may not make a cgroup with the controllers that "
                "the limits need. Start the broker with `systemd-run --user --scope shoal up` or as root, or use "
                "--provider docker",
                limit->what);
}

static bool set_memory(const struct limit *limit, struct arena *arena)
{
    const char *bytes = arena_format(arena, "%" PRIu64, limit->value << 20), *directory = limit->directory;
    struct sysinfo system;
    if (!write_setting(directory, limit->is_unified ? "memory.max" : "memory.limit_in_bytes", bytes, arena))
        return false;
    /* Swap would be a way around it. Its accounting may be off, which matters only where there is some. */
    if (limit->is_unified ? write_setting(directory, "memory.swap.max", "0", arena)
                          : write_setting(directory, "memory.memsw.limit_in_bytes", bytes, arena))
        return true;
    return sysinfo(&system) == 0 && (!system.totalswap || write_setting(directory, "memory.swappiness", "0", arena));
}

static bool set_limit(const struct limit *limit, struct arena *arena)
{
    const char *quota = arena_format(arena, "%" PRIu64, limit->value * (CPU_PERIOD_US / 1000)),
               *directory = limit->directory;
    if (mkdir(directory, 0755) < 0 && errno != EEXIST)
        return false;
    if (strcmp(limit->controller, "memory") == 0)
        return set_memory(limit, arena);
    if (strcmp(limit->controller, "pids") == 0)
        return write_setting(directory, "pids.max", arena_format(arena, "%" PRIu64, limit->value), arena);
    return limit->is_unified
               ? write_setting(directory, "cpu.max", arena_format(arena, "%s %d", quota, CPU_PERIOD_US), arena)
               : write_setting(directory, "cpu.cfs_period_us", arena_format(arena, "%d", CPU_PERIOD_US), arena) &&
                     write_setting(directory, "cpu.cfs_quota_us", quota, arena);
}

static const char *list_path(const struct sandbox *sandbox)
{
    return SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" CGROUPS_FILE, sandbox->attempt);
}

static bool announce(struct launch *launch, const struct limit *limits, size_t count, struct error *error)
{
    struct words directories = { 0 };
    BUFFER_AUTO struct buffer json = { 0 };
    for (const struct limit *limit = limits; limit < limits + count; limit++) {
        if (words_have(directories, limit->directory))
            continue;
        words_add(&directories, limit->directory, launch->arena);
        /* Moving one thread is far quicker than moving a process, and the wrapper has only one. */
        words_add(&launch->monitor_options,
                  arena_format(launch->arena, "--cgroup=%s/%s", limit->directory,
                               limit->is_unified ? "cgroup.procs" : "tasks"),
                  launch->arena);
    }
    words_emit(directories, NULL, &json);
    return file_write(list_path(launch->sandbox), buffer_slice(&json)) ||
           fail_errno(error, "cannot prepare the sandbox");
}

bool cgroups_make(struct launch *launch, struct error *error)
{
    const struct resources *resources = &launch->plan->resources;
    const struct limit all[] = { { "cpu", "CPU", resources->millicores },
                                 { "memory", "memory", resources->memory_mb },
                                 { "pids", "processes", resources->processes } };
    struct limit limits[COUNT_OF(all)];
    size_t count = 0;
    for (size_t index = 0; index < COUNT_OF(all); index++)
        if (all[index].value)
            limits[count++] = all[index];
    for (size_t index = 0; index < count; index++)
        if (!place(limits, count, &limits[index], launch->sandbox, error))
            return false;
    if (count && !announce(launch, limits, count, error))
        return false;
    for (size_t index = 0; index < count; index++)
        if (!set_limit(&limits[index], launch->arena))
            return fail(error, STATUS_UNSUPPORTED, "cannot enforce the limit on %s in %s: %s", limits[index].what,
                        limits[index].directory, strerror(errno));
    return true;
}

bool cgroups_ran_out_of_memory(const struct sandbox *sandbox)
{
    SCAN_EACH (entry, file_read_json(list_path(sandbox), sandbox->arena)) {
        const char *directory = scan_text(entry.value, sandbox->arena);
        if (file_counts_oom_kills(arena_format(sandbox->arena, "%s/memory.events", directory)) ||
            file_counts_oom_kills(arena_format(sandbox->arena, "%s/memory.oom_control", directory)))
            return true;
    }
    return false;
}

bool cgroups_remove(const struct sandbox *sandbox, struct error *error)
{
    uint64_t until_ms = clock_steady_ms() + REMOVAL_PATIENCE_MS;
    SCAN_EACH (entry, file_read_json(list_path(sandbox), sandbox->arena)) {
        const char *directory = scan_text(entry.value, sandbox->arena);
        /* It is busy until the kernel has finished with the last of its processes. */
        for (; rmdir(directory) < 0 && errno != ENOENT; clock_sleep_ms(2))
            if (errno != EBUSY || !clock_left_ms(until_ms))
                return fail_errno(error, "cannot remove the cgroup %s", directory);
    }
    return true;
}
