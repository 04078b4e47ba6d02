/*
 * Runs the agent's command, as process 1 of its sandbox. It keeps a connection to the broker, offers the broker on
 * loopback, and ends everything at the deadline whether or not a broker is there.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/lib/client.h"
#include "agent-client/sandbox/channel.h"
#include "agent-client/sandbox/forwarder.h"
#include "common/file.h"
#include "common/process.h"

struct supervisor {
    pid_t command;
    int children;
    uint64_t deadline_ms; /* For the next step: asking the command to end, or else killing it. */
    enum stop_cause cause;
};

/* The connection is what shows the sandbox as connected. It takes no mail. */
static void *stay_connected(void *client)
{
    while (client_step(client, CLOCK_NEVER))
        continue;
    return NULL;
}

static void connect_to_broker(struct arena *arena)
{
    static struct client client;
    struct client_options options = { 0 };
    if (client_options_complete(&options, arena, &client.error) && client_init(&client, &options))
        thread_start(stay_connected, &client);
}

static bool start(struct supervisor *supervisor, struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer description = { 0 };
    struct json launch;
    struct words command = { 0 };
    if (!descriptor_read_all(DESCRIPTOR_LAUNCH, SIZE_MAX, &description, error) ||
        scan_document(buffer_slice(&description), &launch))
        return fail(error, STATUS_INVALID_PARAMS, "this command is only for the broker to run");
    close(DESCRIPTOR_LAUNCH);
    clearenv();
    SCAN_EACH (entry, scan_get(launch, "env"))
        putenv((char *)scan_text(entry.value, arena));
    SCAN_EACH (entry, scan_get(launch, "command"))
        words_add(&command, scan_text(entry.value, arena), arena);
    const char *directory = scan_text(scan_get(launch, "cwd"), arena);
    unsigned port = (unsigned)scan_number(scan_get(launch, "forwardPort"));
    if (chdir(directory) < 0)
        return fail_errno(error, "cannot enter %s", directory);
    if (port && !forwarder_start(port, variable("SHOAL_SOCKET") ?: "", error))
        return false;
    supervisor->deadline_ms = steady_deadline(scan_number(scan_get(launch, "deadline")));
    struct process_plan plan = { command.items, .descriptors = { 0, 1, 2 }, .descriptor_count = 3, .new_session = true,
                                 .signal_when_orphaned = SIGKILL };
    supervisor->command = process_start(&plan, error);
    return supervisor->command > 0;
}

/* Without a pid namespace only children can be found, but every orphan becomes one. Returns whether there were any. */
static bool signal_children(int number)
{
    BUFFER_AUTO struct buffer list = { 0 };
    struct error error;
    file_read(AT_FDCWD, "/proc/thread-self/children", SIZE_MAX, &list, &error);
    char *rest = (char *)buffer_text(&list);
    for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        kill(child, number);
    return list.size;
}

static void signal_all(const struct supervisor *supervisor, int number)
{
    kill(getpid() == 1 ? -1 : -supervisor->command, number);
}

static void stop(struct supervisor *supervisor, enum stop_cause cause)
{
    bool is_gentle = cause != STOP_KILLED && !supervisor->cause;
    supervisor->cause = supervisor->cause ?: cause;
    supervisor->deadline_ms = is_gentle ? clock_steady_ms() + GRACE_MS : CLOCK_NEVER;
    signal_all(supervisor, is_gentle ? SIGTERM : SIGKILL);
    /* A stopped process would not act on SIGTERM. */
    signal_all(supervisor, SIGCONT);
}

/* Reaps whatever has ended, and says whether the command has. */
static bool reap(const struct supervisor *supervisor, int *wait_status)
{
    while (process_read_signal(supervisor->children))
        continue;
    for (pid_t child; (child = waitpid(-1, wait_status, WNOHANG)) > 0;)
        if (child == supervisor->command)
            return true;
    return false;
}

static int await_command(struct supervisor *supervisor)
{
    struct pollfd watched[] = { { DESCRIPTOR_CHANNEL, POLLIN, 0 }, { supervisor->children, POLLIN, 0 } };
    for (int wait_status;;) {
        poll(watched, COUNT_OF(watched), clock_left_ms(supervisor->deadline_ms));
        if (reap(supervisor, &wait_status))
            return wait_status;
        /* If the monitor has gone, nobody would keep the result. */
        char control = CONTROL_KILL;
        if (watched[0].revents && read(DESCRIPTOR_CHANNEL, &control, 1) <= 0)
            watched[0].fd = -1;
        if (watched[0].revents)
            stop(supervisor, stop_cause_of(control));
        else if (!clock_left_ms(supervisor->deadline_ms))
            stop(supervisor, STOP_TIMED_OUT);
    }
}

static void send_report(struct report report)
{
    descriptor_write_all(DESCRIPTOR_CHANNEL, (struct slice){ (const char *)&report, sizeof report });
}

int supervisor_main(void)
{
    static struct arena arena;
    struct error error;
    /* The agent has the same user, and must not reach this process's descriptors or memory to forge its own result. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGPIPE, SIG_IGN);
    struct supervisor supervisor = { .children = process_watch_children() };
    if (!start(&supervisor, &arena, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    send_report((struct report){ REPORT_STARTED });
    connect_to_broker(&arena);
    int wait_status = await_command(&supervisor);
    send_report((struct report){ REPORT_ENDED, supervisor.cause, wait_status });
    signal_all(&supervisor, SIGKILL);
    while (getpid() != 1 && signal_children(SIGKILL))
        wait(NULL);
    _exit(0);
}
