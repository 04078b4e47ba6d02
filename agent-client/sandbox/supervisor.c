/*
 * Runs the agent's command, as process 1 of its sandbox. It keeps a connection to the broker, serves the provider
 * actor, and ends everything at the deadline whether or not a broker is there.
 */
#include "agent-client/sandbox/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/lib/client.h"
#include "agent-client/sandbox/forwarder.h"
#include "agent-client/sandbox/offspring.h"
#include "common/file.h"
#include "common/process.h"

enum {
    /* Using more than one part in this many of a core is work. A heartbeat is well below it. */
    BUSY_FRACTION = 20,
    LINGER_MS = 10 * 60 * 1000,
};

enum watch {
    WATCH_CHANNEL,
    WATCH_CHILDREN,
    WATCH_SERVICE,
    WATCH_HOLDER,
    WATCH_COUNT,
};

struct meter {
    uint64_t interval_ms, due_ms, cpu_ms;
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

/* Serves requests for as long as `awaits_files` holds. False if the time is up first, or the monitor speaks. */
static bool serve_files(struct supervisor *supervisor, int channel, uint64_t until_ms)
{
    struct pollfd watched[] = { { DESCRIPTOR_SERVICE, POLLIN, 0 }, { channel, POLLIN, 0 } };
    while (supervisor->awaits_files && poll(watched, COUNT_OF(watched), clock_left_ms(until_ms)) > 0 &&
           !watched[1].revents)
        service_accept(supervisor);
    return !supervisor->awaits_files;
}

static bool start(struct supervisor *supervisor, struct error *error)
{
    supervisor->launch = channel_read_json(DESCRIPTOR_LAUNCH, &supervisor->arena);
    if (!supervisor->launch.kind)
        return fail(error, STATUS_INVALID_PARAMS, "this command is only for the broker to run");
    close(DESCRIPTOR_LAUNCH);
    if (!setup_sandbox(supervisor, error))
        return false;
    supervisor->deadline_ms = steady_deadline(scan_number(scan_get(supervisor->launch, "deadline")));
    supervisor->awaits_files = scan_is_true(scan_get(supervisor->launch, "awaitsFiles"));
    if (!serve_files(supervisor, DESCRIPTOR_CHANNEL, supervisor->deadline_ms))
        return fail(error, STATUS_FAILED, "it was stopped, or its time ran out, before its workspace was in place");
    struct process_plan plan = { words_of(scan_get(supervisor->launch, "command"), &supervisor->arena).items,
                                 .descriptors = { 0, 1, 2 },
                                 .descriptor_count = 3,
                                 .new_session = true,
                                 .signal_when_orphaned = SIGKILL,
                                 .prepare = account_assume,
                                 .context = &supervisor->account };
    supervisor->command = plan.arguments ? process_start(&plan, error) : 0;
    return supervisor->command >= 0;
}

static void signal_all(const struct supervisor *supervisor, int number)
{
    if (getpid() == 1 || supervisor->command)
        kill(getpid() == 1 ? -1 : -supervisor->command, number);
}

static void stop(struct supervisor *supervisor, enum stop_cause cause)
{
    bool is_gentle = cause != STOP_KILLED && cause != STOP_RESTORED && !supervisor->cause;
    supervisor->cause = supervisor->cause ?: cause;
    supervisor->deadline_ms = is_gentle ? clock_steady_ms() + GRACE_MS : CLOCK_NEVER;
    signal_all(supervisor, is_gentle ? SIGTERM : SIGKILL);
    /* A stopped process would not act on SIGTERM. */
    signal_all(supervisor, SIGCONT);
}

/* Reaps whatever has ended, and says whether the command has. */
static bool reap(struct supervisor *supervisor, int children, int *wait_status)
{
    while (process_read_signal(children))
        continue;
    for (pid_t child; (child = waitpid(-1, wait_status, WNOHANG | WUNTRACED)) > 0;
         service_note_child(supervisor, child, *wait_status))
        if (child == supervisor->command && !WIFSTOPPED(*wait_status))
            return true;
    return false;
}

static void take_control(struct supervisor *supervisor, int *channel)
{
    /* If the monitor has gone, nobody would keep the result. */
    char control = CONTROL_KILL;
    if (read(*channel, &control, 1) <= 0)
        *channel = -1;
    stop(supervisor, stop_cause_of(control));
}

static void measure(struct meter *meter)
{
    uint64_t cpu_ms = offspring_cpu_ms();
    if (cpu_ms > meter->cpu_ms + meter->interval_ms / BUSY_FRACTION)
        note_activity();
    meter->cpu_ms = cpu_ms;
    meter->due_ms = clock_steady_ms() + meter->interval_ms;
}

static int await_command(struct supervisor *supervisor, int children)
{
    struct pollfd watched[WATCH_COUNT] = {
        { DESCRIPTOR_CHANNEL, POLLIN, 0 }, { children, POLLIN, 0 }, { DESCRIPTOR_SERVICE, POLLIN, 0 }, { -1, POLLIN, 0 }
    };
    struct meter meter = { scan_number(scan_get(supervisor->launch, "meterMs")) };
    meter.due_ms = meter.interval_ms ? 0 : CLOCK_NEVER;
    for (int wait_status; supervisor->command || !supervisor->cause;) {
        watched[WATCH_HOLDER].fd = supervisor->holder;
        poll(watched, WATCH_COUNT, clock_left_ms(lesser(supervisor->deadline_ms, meter.due_ms)));
        if (reap(supervisor, children, &wait_status))
            return wait_status;
        if (watched[WATCH_CHANNEL].revents)
            take_control(supervisor, &watched[WATCH_CHANNEL].fd);
        else if (!clock_left_ms(supervisor->deadline_ms))
            stop(supervisor, STOP_TIMED_OUT);
        if (watched[WATCH_HOLDER].revents)
            service_release_hold(supervisor);
        if (watched[WATCH_SERVICE].revents)
            service_accept(supervisor);
        if (!clock_left_ms(meter.due_ms))
            measure(&meter);
    }
    return NO_STATUS;
}

/* For an engine that does not tell: a container sees the counters of its own cgroup. */
static bool ran_out_of_memory(struct supervisor *supervisor)
{
    SCAN_EACH (entry, scan_get(supervisor->launch, "oomCounters"))
        if (file_counts_oom_kills(scan_text(entry.value, &supervisor->arena)))
            return true;
    return false;
}

static void send_report(struct report report)
{
    descriptor_write_all(DESCRIPTOR_CHANNEL, BYTES_OF(report));
}

/* The provider actor has yet to fetch the changes. If it does not come in time, it takes the whole tree afterwards. */
static void linger(struct supervisor *supervisor)
{
    while (wait(NULL) > 0)
        continue;
    close(DESCRIPTOR_CHANNEL);
    *supervisor = (struct supervisor){ supervisor->arena, supervisor->launch, supervisor->account, .awaits_files = true,
                                       .holder = -1 };
    serve_files(supervisor, -1, clock_steady_ms() + LINGER_MS);
}

int supervisor_main(struct words arguments)
{
    static struct supervisor supervisor = { .holder = -1 };
    struct error error;
    /* The agent has the same user, and must not reach this process's descriptors or memory to forge its own result. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGPIPE, SIG_IGN);
    bool has_descriptors = !words_have(arguments, "--in-container") || setup_take_descriptors(&error);
    int children = process_watch_children();
    if (!has_descriptors || !start(&supervisor, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    send_report((struct report){ REPORT_STARTED });
    connect_to_broker(&supervisor.arena);
    int wait_status = await_command(&supervisor, children);
    send_report((struct report){ REPORT_ENDED, supervisor.cause, wait_status, ran_out_of_memory(&supervisor) });
    signal_all(&supervisor, SIGKILL);
    if (getpid() != 1)
        offspring_kill();
    else if (scan_is_true(scan_get(supervisor.launch, "awaitsFiles")))
        linger(&supervisor);
    _exit(0);
}
