#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"

enum {
    CLOSE_RANGE_CALL = 436, /* The same on every architecture; musl has no wrapper. */
};

bool process_place_descriptors(const int *descriptors, int count)
{
    /* Everything first moves out of the way, since a source may sit on another's destination. */
    int moved[PROCESS_DESCRIPTORS_MAX];
    for (int index = 0; index < count; index++) {
        int source = descriptors[index] < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : descriptors[index];
        moved[index] = fcntl(source, F_DUPFD_CLOEXEC, count);
    }
    for (int index = 0; index < count; index++)
        if (dup2(moved[index], index) < 0)
            return false;
    if (syscall(CLOSE_RANGE_CALL, count, ~0u, 0) < 0)
        for (long descriptor = sysconf(_SC_OPEN_MAX) - 1; descriptor >= count; descriptor--)
            close((int)descriptor);
    return true;
}

/* Shares the parent's memory, so it only makes system calls. Returns only on failure. */
static void become(const struct process_plan *plan, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if ((plan->new_session && setsid() < 0) || (plan->prepare && !plan->prepare(plan->context)) ||
        (plan->directory && chdir(plan->directory) < 0) ||
        !process_place_descriptors(plan->descriptors, plan->descriptor_count))
        return;
    if (plan->signal_when_orphaned && (prctl(PR_SET_PDEATHSIG, plan->signal_when_orphaned) < 0 || getppid() != parent))
        return;
    execvpe(plan->arguments[0], (char *const *)plan->arguments,
            plan->environment ? (char **)plan->environment : environ);
}

/* vfork, because fork would copy the page tables of a broker that may hold gigabytes, and stall its loop. */
__attribute__((noinline)) static pid_t launch(const struct process_plan *plan, volatile int *cause)
{
    pid_t parent = getpid();
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    pid_t child = vfork();
    if (child == 0) {
        become(plan, parent);
        *cause = errno ?: ECANCELED;
        _exit(127);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    if (child < 0)
        *cause = errno;
    return child;
}

pid_t process_start(const struct process_plan *plan, struct error *error)
{
    sigset_t all, before;
    volatile int cause = 0;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = launch(plan, &cause);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!cause)
        return child;
    if (child > 0)
        process_wait(child);
    error_set(error, cause == ENOENT ? STATUS_NOT_FOUND : STATUS_FAILED, "cannot run %s: %s", plan->arguments[0],
              strerror(cause));
    return -1;
}

int process_wait(pid_t process)
{
    int status = 0;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

bool process_take_stop_signals(int *descriptor, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    *descriptor = sigprocmask(SIG_BLOCK, &signals, NULL) == 0 ? signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK) : -1;
    return *descriptor >= 0 || fail_errno(error, "cannot catch signals");
}

int process_watch_children(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int process_read_signal(int descriptor)
{
    struct signalfd_siginfo information;
    return read(descriptor, &information, sizeof information) == sizeof information ? (int)information.ssi_signo : 0;
}

const char *process_find(const char *name, struct arena *arena)
{
    for (struct slice rest = slice_of(getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin"); rest.data;) {
        struct slice directory = slice_split(&rest, ':');
        const char *path = arena_format(arena, "%.*s/%s", SLICE_ARGS(directory), name);
        if (path[0] == '/' && directory.size && access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

const char *process_own_path(struct arena *arena)
{
    char path[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", path, sizeof path);
    return arena_text(arena, (struct slice){ path, size < 0 ? 0 : (size_t)size });
}

const char *process_describe_end(int wait_status, struct arena *arena)
{
    if (WIFSIGNALED(wait_status))
        return arena_format(arena, "was killed by signal %d", WTERMSIG(wait_status));
    return arena_format(arena, "exited with code %d", WEXITSTATUS(wait_status));
}
