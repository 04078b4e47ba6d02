#include "providers/local/seccomp.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

enum {
    FCHMODAT2_CALL = 452, /* The same on every architecture, and newer than Debian 12's libseccomp. */
};

/* Parts of the kernel that no namespace divides, or that a coding agent has no use for and exploits often do. */
static const char *const denied[] = {
    "acct",
    "add_key",
    "bpf",
    "delete_module",
    "fanotify_init",
    "finit_module",
    "fsconfig",
    "fsmount",
    "fsopen",
    "fspick",
    "init_module",
    "ioperm",
    "iopl",
    "kexec_file_load",
    "kexec_load",
    "keyctl",
    "lookup_dcookie",
    "modify_ldt",
    "mount",
    "mount_setattr",
    "move_mount",
    "move_pages",
    "open_by_handle_at",
    "open_tree",
    "perf_event_open",
    "pivot_root",
    "quotactl",
    "reboot",
    "request_key",
    "setns",
    "swapoff",
    "swapon",
    "syslog",
    "umount2",
    "uselib",
    "userfaultfd",
};

/* A filter cannot read these calls' arguments. Told that they do not exist, programs use the older ones. */
static const char *const absent[] = { "clone3", "openat2", "io_uring_setup", "io_uring_enter", "io_uring_register" };

/* The calls that give a file a mode, and which argument that is. */
static const struct {
    const char *name;
    unsigned argument;
} mode_setters[] = { { "chmod", 1 }, { "fchmod", 1 },  { "fchmodat", 2 }, { "creat", 1 },
                     { "mknod", 1 }, { "mknodat", 2 }, { "open", 2 },     { "openat", 3 } };

struct builder {
    scmp_filter_ctx filter;
    bool has_failed;
};

static void deny(struct builder *builder, int call, unsigned cause, unsigned count, struct scmp_arg_cmp condition)
{
    builder->has_failed |= seccomp_rule_add_array(builder->filter, SCMP_ACT_ERRNO(cause), call, count, &condition) < 0;
}

static void deny_bits(struct builder *builder, const char *name, unsigned argument, uint64_t mask, uint64_t bits)
{
    deny(builder, seccomp_syscall_resolve_name(name), EPERM, 1, SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, bits));
}

static void deny_families(struct builder *builder)
{
    /* Among the others is vsock, which leads out of a virtual machine whatever the network namespace. */
    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            deny(builder, SCMP_SYS(socket), EAFNOSUPPORT, 1, SCMP_A0(SCMP_CMP_EQ, family));
    deny(builder, SCMP_SYS(socket), EAFNOSUPPORT, 1, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
}

static void add_rules(struct builder *builder)
{
    for (size_t index = 0; index < COUNT_OF(denied); index++)
        deny(builder, seccomp_syscall_resolve_name(denied[index]), EPERM, 0, (struct scmp_arg_cmp){ 0 });
    for (size_t index = 0; index < COUNT_OF(absent); index++)
        deny(builder, seccomp_syscall_resolve_name(absent[index]), ENOSYS, 0, (struct scmp_arg_cmp){ 0 });
    deny(builder, FCHMODAT2_CALL, ENOSYS, 0, (struct scmp_arg_cmp){ 0 });
    /* In a writable mount, such a file would lend the broker's user, or root's group, to anyone on the host. */
    for (size_t index = 0; index < COUNT_OF(mode_setters); index++) {
        deny_bits(builder, mode_setters[index].name, mode_setters[index].argument, S_ISUID, S_ISUID);
        if (geteuid() == 0)
            deny_bits(builder, mode_setters[index].name, mode_setters[index].argument, S_ISGID, S_ISGID);
    }
    deny_bits(builder, "unshare", 0, CLONE_NEWUSER, CLONE_NEWUSER);
    deny_bits(builder, "clone", 0, CLONE_NEWUSER, CLONE_NEWUSER);
    deny_bits(builder, "ioctl", 1, UINT32_MAX, TIOCSTI);
    deny_bits(builder, "ioctl", 1, UINT32_MAX, TIOCLINUX);
    deny_families(builder);
}

static struct buffer program;

static void compile(void)
{
    struct builder builder = { seccomp_init(SCMP_ACT_ALLOW) };
    DESCRIPTOR_AUTO int file = descriptor_holding(NO_SLICE);
    struct error ignored;
    if (!builder.filter)
        return;
    /* The calls of other architectures, such as 32-bit x86, would get past every rule. */
    builder.has_failed = seccomp_attr_set(builder.filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) < 0;
    seccomp_attr_set(builder.filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_rules(&builder);
    if (builder.has_failed || seccomp_export_bpf(builder.filter, file) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        !descriptor_read_all(file, SIZE_MAX, &program, &ignored))
        buffer_fini(&program);
    seccomp_release(builder.filter);
}

int seccomp_filter_open(struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!program.size)
        compile();
    int file = program.size ? descriptor_holding(buffer_slice(&program)) : -1;
    pthread_mutex_unlock(&lock);
    if (file < 0)
        error_set(error, STATUS_FAILED, "cannot build the sandbox's system call filter");
    return file;
}
