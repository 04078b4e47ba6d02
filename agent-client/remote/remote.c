/*
 * The two commands that a hosted provider runs through its service's exec. `outpost KEY` leaves the outpost running,
 * and prints the environment that the image gives. `carry KEY` joins its own input and output to that outpost.
 */
#include "agent-client/remote/remote.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent-client/remote/outpost.h"
#include "agent-client/sandbox/forwarder.h"
#include "agent-client/sandbox/offspring.h"
#include "common/clock.h"
#include "common/conduit.h"
#include "common/file.h"
#include "common/process.h"

#define LOCK_FILE PRIVATE_DIRECTORY "/lock"

enum {
    EVICTION_PATIENCE_MS = 10000,
    EVICTION_LOOK_MS = 10,
    DESCRIPTORS_WANTED = 8192,
};

static int reach_outpost(const char *path)
{
    struct conduit conduit = conduit_on(-1, -1, -1);
    struct error ignored;
    if (conduit_connect(&conduit, path, &ignored))
        fcntl(conduit.socket, F_SETFL, 0);
    else
        conduit_fini(&conduit);
    return conduit.socket;
}

static void *copy_input(void *outpost)
{
    descriptor_copy(STDIN_FILENO, *(int *)outpost);
    return NULL;
}

static int carry(const char *path)
{
    static int outpost;
    outpost = reach_outpost(path);
    if (outpost < 0)
        return EXIT_NO_OUTPOST;
    if (!thread_start(copy_input, &outpost))
        return 1;
    descriptor_copy(outpost, STDOUT_FILENO);
    _exit(0);
}

/* An earlier outpost is there in a sandbox made from a snapshot of memory, and in one whose bridge was lost. */
static bool take_post(struct error *error)
{
    int lock = open(LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (uint64_t until_ms = clock_steady_ms() + EVICTION_PATIENCE_MS; lock >= 0 && clock_left_ms(until_ms);) {
        struct flock whole = { .l_type = F_WRLCK };
        if (fcntl(lock, F_SETLK, &whole) == 0)
            return true;
        if (fcntl(lock, F_GETLK, &whole) == 0 && whole.l_type != F_UNLCK && whole.l_pid > 0)
            kill(whole.l_pid, SIGTERM);
        clock_sleep_ms(EVICTION_LOOK_MS);
    }
    return fail_errno(error, "cannot lock " LOCK_FILE);
}

static bool open_outpost(struct outpost *outpost, const char *path, struct error *error)
{
    int listener;
    if (!directory_make_shared(GUEST_SOCKETS, error) || !directory_make_shared(GUEST_LINK, error) ||
        !directory_make(PRIVATE_DIRECTORY, error) || !take_post(error))
        return false;
    unlink(path);
    if ((listener = listen_at_path(path, error)) < 0)
        return false;
    depot_init(&outpost->depot, listener);
    return tenant_open(&outpost->tenant, error);
}

/* It holds none of the exec's descriptors, since a service may wait until those are closed. */
static _Noreturn void become_outpost(const char *path, int complaints)
{
    static struct outpost outpost;
    struct error error = { 0 };
    struct rlimit files;
    setsid();
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < DESCRIPTORS_WANTED)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lesser(files.rlim_max, DESCRIPTORS_WANTED), files.rlim_max });
    process_place_descriptors((int[]){ -1, -1, -1, complaints }, 4);
    bool is_open = open_outpost(&outpost, path, &error);
    descriptor_write_all(3, slice_of(is_open ? "" : error.text));
    close(3);
    if (is_open)
        outpost_serve(&outpost);
    offspring_kill();
    _exit(0);
}

static bool start_outpost(const char *path, struct error *error)
{
    BUFFER_AUTO struct buffer complaint = { 0 };
    int ends[2];
    pid_t child = pipe(ends) < 0 ? -1 : fork();
    if (child < 0)
        return fail_errno(error, "cannot start the outpost");
    if (child == 0)
        become_outpost(path, ends[1]);
    close(ends[1]);
    return descriptor_read_all(ends[0], SIZE_MAX, &complaint, error) &&
           (!complaint.size || fail(error, STATUS_FAILED, "%s", buffer_text(&complaint)));
}

static int provide_outpost(const char *path)
{
    BUFFER_AUTO struct buffer json = { 0 };
    struct words environment = { (const char **)environ };
    struct error error;
    DESCRIPTOR_AUTO int earlier = reach_outpost(path);
    if (earlier < 0 && !start_outpost(path, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    while (environ[environment.count])
        environment.count++;
    words_emit(environment, NULL, &json);
    printf("\n%s\n", buffer_text(&json));
    return 0;
}

int remote_main(struct words arguments)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = arguments.count == 2 ? arena_format(&arena, CARRIER_SOCKET, arguments.items[1]) : NULL;
    if (path && strcmp(arguments.items[0], "carry") == 0)
        return carry(path);
    if (path && strcmp(arguments.items[0], "outpost") == 0)
        return provide_outpost(path);
    fputs("this command is only for the broker to run\n", stderr);
    return 1;
}
