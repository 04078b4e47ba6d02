/*
 * Stays outside one sandbox, detached from the broker, and keeps its output and its end in the sandbox's directory.
 * That is how a sandbox outlives a broker, and why its result does not depend on anything inside it surviving.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/sandbox/channel.h"
#include "agent-client/sandbox/recorder.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/process.h"

enum {
    COMPLAINT_SIZE_MAX = 400,
    /* The supervisor has this long to end the sandbox before the monitor does. */
    BACKSTOP_MS = GRACE_MS + 1000,
    START_PATIENCE_MS = 60000,
};

struct monitor_options {
    struct number attempt, log_bytes, deadline, descriptors;
    bool protects_devices;
};

enum source {
    SOURCE_OUTPUT,
    SOURCE_ERROR,
    SOURCE_CHANNEL,
    SOURCE_CONTROL,
    SOURCE_CHILDREN,
    SOURCE_COUNT,
};

struct monitor {
    struct monitor_options options;
    struct arena arena;
    struct pollfd sources[SOURCE_COUNT];
    struct recorder recorder;
    pid_t wrapper;
    uint64_t kill_ms;
    enum stop_cause cause;
    bool has_started, has_report;
    struct report report;
    struct buffer complaint; /* What was printed before the command ran. */
};

/* The FIFO appears with its reader already there, and only once: a second monitor for the attempt gets EEXIST. */
static int open_control(struct monitor *monitor)
{
    const char *name = arena_format(&monitor->arena, CONTROL_FILE, (unsigned)monitor->options.attempt.value);
    const char *draft = arena_format(&monitor->arena, "%s.%d", name, (int)getpid());
    int control = mkfifo(draft, 0600) == 0 ? open(draft, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (control >= 0 && link(draft, name) < 0)
        descriptor_close(&control);
    int cause = errno;
    unlink(draft);
    errno = cause;
    return control;
}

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

static bool start_wrapper(struct monitor *monitor, struct words command, struct error *error)
{
    int output[2], errors[2], channel[2];
    if (monitor->options.protects_devices && !protect_devices(error))
        return false;
    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
        return fail_errno(error, "cannot make pipes");
    struct process_plan plan = { command.items, .descriptors = { -1, output[1], errors[1], channel[1] },
                                 .descriptor_count = DESCRIPTOR_FIRST_EXTRA + (int)monitor->options.descriptors.value };
    for (int descriptor = DESCRIPTOR_LAUNCH; descriptor < plan.descriptor_count; descriptor++)
        plan.descriptors[descriptor] = descriptor;
    monitor->wrapper = process_start(&plan, error);
    for (int index = 1; index < plan.descriptor_count; index++)
        close(plan.descriptors[index]);
    const int ends[] = { output[0], errors[0], channel[0] };
    for (size_t source = 0; source < COUNT_OF(ends); source++) {
        monitor->sources[source] = (struct pollfd){ ends[source], POLLIN, 0 };
        fcntl(ends[source], F_SETFL, O_NONBLOCK);
    }
    return monitor->wrapper > 0;
}

/* One read. Returns its size, which is 0 if there is nothing for now or for good. */
static size_t read_source(struct monitor *monitor, enum source source, void *bytes, size_t size_max)
{
    int *descriptor = &monitor->sources[source].fd;
    ssize_t size = *descriptor < 0 ? 0 : read(*descriptor, bytes, size_max);
    /* A channel that was closed with our last word unread says so once, ahead of what it still holds. */
    if (size < 0 && errno == ECONNRESET)
        size = read(*descriptor, bytes, size_max);
    if (size == 0)
        descriptor_close(descriptor);
    return size > 0 ? (size_t)size : 0;
}

static bool keep_output(struct monitor *monitor, enum source source)
{
    static char bytes[PIECE_SIZE_MAX];
    struct slice piece = { bytes, read_source(monitor, source, bytes, sizeof bytes) };
    if (!piece.size)
        return false;
    recorder_add(&monitor->recorder, source == SOURCE_OUTPUT ? STREAM_OUTPUT : STREAM_ERROR, piece);
    if (!monitor->has_started)
        buffer_append(&monitor->complaint, slice_head(piece, COMPLAINT_SIZE_MAX - monitor->complaint.size));
    return true;
}

static void read_reports(struct monitor *monitor)
{
    for (struct report report; read_source(monitor, SOURCE_CHANNEL, &report, sizeof report) == sizeof report;) {
        if (report.kind == REPORT_STARTED && !monitor->has_started) {
            monitor->has_started = true;
            close(DESCRIPTOR_STARTED);
            uint64_t deadline_ms = steady_deadline(monitor->options.deadline.value);
            if (!monitor->cause)
                monitor->kill_ms = deadline_ms == CLOCK_NEVER ? CLOCK_NEVER : deadline_ms + BACKSTOP_MS;
        } else if (report.kind == REPORT_ENDED && report.cause <= STOP_TIMED_OUT) {
            monitor->has_report = true;
            monitor->report = report;
            monitor->kill_ms = lesser(monitor->kill_ms, clock_steady_ms() + BACKSTOP_MS);
        }
    }
}

static void read_controls(struct monitor *monitor)
{
    for (char control; monitor->sources[SOURCE_CONTROL].revents && read_source(monitor, SOURCE_CONTROL, &control, 1);) {
        if (!stop_cause_of(control))
            continue;
        monitor->cause = monitor->cause ?: stop_cause_of(control);
        monitor->kill_ms = lesser(monitor->kill_ms, clock_steady_ms() + BACKSTOP_MS);
        send(monitor->sources[SOURCE_CHANNEL].fd, &control, 1, MSG_NOSIGNAL);
    }
}

static int await_wrapper(struct monitor *monitor)
{
    int wait_status = 0;
    do {
        poll(monitor->sources, SOURCE_COUNT, clock_left_ms(monitor->kill_ms));
        /* Output first: CONTROL_SYNC depends on it. */
        keep_output(monitor, SOURCE_OUTPUT);
        keep_output(monitor, SOURCE_ERROR);
        read_reports(monitor);
        read_controls(monitor);
        if (!clock_left_ms(monitor->kill_ms)) {
            monitor->cause = monitor->cause ?: STOP_TIMED_OUT;
            monitor->kill_ms = CLOCK_NEVER;
            kill(monitor->wrapper, SIGKILL);
        }
    } while (!process_read_signal(monitor->sources[SOURCE_CHILDREN].fd) ||
             waitpid(monitor->wrapper, &wait_status, WNOHANG) == 0);
    /* Bounded, since without a pid namespace something may have got away and still be writing. */
    for (int count = 0; count < 64 && keep_output(monitor, SOURCE_OUTPUT) + keep_output(monitor, SOURCE_ERROR); count++)
        continue;
    read_reports(monitor);
    return wait_status;
}

static void describe_end(struct monitor *monitor, int wrapper_status, struct buffer *json)
{
    static const char *const reasons[] = { NULL, "killed", "cancelled", "timed_out" };
    int status = monitor->has_report ? monitor->report.wait_status : wrapper_status;
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    /* bubblewrap tells of a supervisor that was killed as a shell would. */
    if (!monitor->has_report && !number && WEXITSTATUS(status) > 128)
        number = WEXITSTATUS(status) - 128;
    const char *reason = reasons[monitor->has_report ? monitor->report.cause : monitor->cause];
    emit_text(json, "reason", reason ?: number ? "killed" : monitor->has_report ? "exited" : "lost");
    emit_number_if(json, "signal", (uint64_t)number);
    if (monitor->has_report && !number)
        emit_number(json, "exitCode", WEXITSTATUS(status));
}

static void describe_failure(struct slice complaint, struct buffer *json)
{
    while (complaint.size && strchr("\n .", complaint.data[complaint.size - 1]))
        complaint.size--;
    emit_text(json, "reason", "spawn_failed");
    emit_string(json, "detail", complaint.size ? complaint : SLICE("the sandbox ended before its command ran"));
}

static bool watch(struct monitor *monitor, struct words command, struct error *error)
{
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    bool runs = start_wrapper(monitor, command, error);
    int wrapper_status = runs ? await_wrapper(monitor) : 0;
    if (monitor->has_started)
        describe_end(monitor, wrapper_status, &json);
    else
        describe_failure(runs ? buffer_slice(&monitor->complaint) : slice_of(error->text), &json);
    emit_close(&json, '}');
    recorder_close(&monitor->recorder);
    DESCRIPTOR_AUTO int directory = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_replace(directory, arena_format(&monitor->arena, ENDING_FILE, (unsigned)monitor->options.attempt.value),
                        buffer_slice(&json), error);
}

static bool run(struct monitor *monitor, struct words arguments, struct error *error)
{
#define AT(member) offsetof(struct monitor_options, member)
    static const struct option_row rows[] = {
        { "attempt", "N", OPTION_COUNT, AT(attempt) },
        { "log-bytes", "N", OPTION_COUNT, AT(log_bytes) },
        { "deadline", "MS", OPTION_COUNT, AT(deadline) },
        { "descriptors", "N", OPTION_COUNT, AT(descriptors) },
        { "protect-devices", NULL, OPTION_FLAG, AT(protects_devices) },
        { 0 },
    };
    struct command_line line = { 0 };
    if (!options_parse((const struct option_row *[]){ rows, NULL }, arguments, &monitor->options, &line,
                       &monitor->arena, error))
        return false;
    if (!line.command.count || monitor->options.descriptors.value > PROCESS_DESCRIPTORS_MAX - DESCRIPTOR_FIRST_EXTRA)
        return fail(error, STATUS_INVALID_PARAMS, "this command is only for the broker to run");
    monitor->sources[SOURCE_CONTROL] = (struct pollfd){ open_control(monitor), POLLIN, 0 };
    if (monitor->sources[SOURCE_CONTROL].fd < 0)
        return errno == EEXIST || fail_errno(error, "cannot make the sandbox's control file");
    if (!recorder_open(&monitor->recorder, monitor->options.log_bytes.value, error))
        return false;
    pid_t detached = fork();
    if (detached != 0)
        return detached > 0 || fail_errno(error, "cannot detach");
    /* Standard error is the actor's pipe too, and it waits for both to close. */
    dup2(STDIN_FILENO, STDERR_FILENO);
    monitor->sources[SOURCE_CHILDREN] = (struct pollfd){ process_watch_children(), POLLIN, 0 };
    monitor->kill_ms = clock_steady_ms() + START_PATIENCE_MS;
    return watch(monitor, line.command, error);
}

int monitor_main(struct words arguments)
{
    static struct monitor monitor;
    struct error error;
    if (run(&monitor, arguments, &error))
        return 0;
    fputs(error.text, stderr);
    return 1;
}
