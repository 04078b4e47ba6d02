/*
 * Stays outside one sandbox, detached from the broker, and keeps its output and its end in the sandbox's directory.
 * That is how a sandbox outlives a broker, and why its result does not depend on anything inside it surviving.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/sandbox/channel.h"
#include "agent-client/sandbox/recorder.h"
#include "agent-client/sandbox/wrapper.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/process.h"

enum {
    COMPLAINT_SIZE_MAX = 400,
    /* The supervisor has this long to end the sandbox before the monitor does. */
    BACKSTOP_MS = GRACE_MS + 1000,
    START_PATIENCE_MS = 60000,
    /* The provider actor sees for itself if a container fails, and may have gigabytes to put into it first. */
    CONTAINER_PATIENCE_MS = 30 * 60 * 1000,
};

struct monitor_options {
    struct number attempt, log_bytes, deadline, descriptors;
    struct wrapper wrapper;
};

enum source {
    SOURCE_OUTPUT,
    SOURCE_ERROR,
    SOURCE_CHANNEL,
    SOURCE_CONTROL,
    SOURCE_CHILDREN,
    SOURCE_RENDEZVOUS,
    SOURCE_COUNT,
};

struct monitor {
    struct monitor_options options;
    struct arena arena;
    struct pollfd sources[SOURCE_COUNT];
    struct recorder recorder;
    pid_t wrapper; /* 0 for a container. */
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

static bool start_supervisor(struct monitor *monitor, struct error *error)
{
    struct wrapper *wrapper = &monitor->options.wrapper;
    int output[2], errors[2], channel[2];
    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
        return fail_errno(error, "cannot make pipes");
    const int ours[] = { output[0], errors[0], channel[0] },
              theirs[] = { STDIN_FILENO, output[1], errors[1], channel[1] };
    wrapper->descriptor_count = DESCRIPTOR_FIRST_EXTRA + (int)monitor->options.descriptors.value;
    for (int index = 0; index < wrapper->descriptor_count; index++)
        wrapper->descriptors[index] = index < DESCRIPTOR_LAUNCH      ? theirs[index]
                                      : index == DESCRIPTOR_LIFELINE ? STDIN_FILENO
                                                                     : index;
    for (size_t source = 0; source < COUNT_OF(ours); source++) {
        monitor->sources[source] = (struct pollfd){ ours[source], POLLIN, 0 };
        fcntl(ours[source], F_SETFL, O_NONBLOCK);
    }
    return !wrapper->command.count || (monitor->wrapper = wrapper_start(wrapper, error)) > 0;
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
        } else if (report.kind == REPORT_ENDED && (report.cause == monitor->cause || report.cause <= STOP_TIMED_OUT)) {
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
        bool has_supervisor = monitor->sources[SOURCE_RENDEZVOUS].fd < 0;
        monitor->kill_ms = lesser(monitor->kill_ms, clock_steady_ms() + (has_supervisor ? BACKSTOP_MS : 0));
        send(monitor->sources[SOURCE_CHANNEL].fd, &control, 1, MSG_NOSIGNAL);
    }
}

/* The supervisor should have ended the sandbox by now, unless it was given more time. */
static void enforce_deadline(struct monitor *monitor)
{
    uint64_t renewed_ms = scan_number(file_read_json(DEADLINE_FILE, &monitor->arena));
    if (monitor->has_started && !monitor->cause && !monitor->has_report &&
        renewed_ms > monitor->options.deadline.value) {
        monitor->options.deadline.value = renewed_ms;
        monitor->kill_ms = steady_deadline(renewed_ms) + BACKSTOP_MS;
        return;
    }
    monitor->cause = monitor->cause ?: STOP_TIMED_OUT;
    monitor->kill_ms = CLOCK_NEVER;
    /* A container is the provider actor's to kill, once this has left an ending. */
    if (monitor->wrapper)
        kill(monitor->wrapper, SIGKILL);
    else
        descriptor_close(&monitor->sources[SOURCE_CHANNEL].fd);
}

static bool has_ended(struct monitor *monitor, int *wait_status)
{
    if (!monitor->wrapper)
        return monitor->sources[SOURCE_CHANNEL].fd < 0;
    return process_read_signal(monitor->sources[SOURCE_CHILDREN].fd) &&
           waitpid(monitor->wrapper, wait_status, WNOHANG) != 0;
}

static int await_end(struct monitor *monitor)
{
    int wait_status = 0;
    do {
        poll(monitor->sources, SOURCE_COUNT, clock_left_ms(monitor->kill_ms));
        if (monitor->sources[SOURCE_RENDEZVOUS].revents)
            wrapper_hand_over(&monitor->options.wrapper, &monitor->sources[SOURCE_RENDEZVOUS].fd);
        /* Output first: CONTROL_SYNC depends on it. */
        keep_output(monitor, SOURCE_OUTPUT);
        keep_output(monitor, SOURCE_ERROR);
        read_reports(monitor);
        read_controls(monitor);
        if (!clock_left_ms(monitor->kill_ms))
            enforce_deadline(monitor);
    } while (!has_ended(monitor, &wait_status));
    /* Bounded, since without a pid namespace something may have got away and still be writing. */
    for (int count = 0; count < 64 && keep_output(monitor, SOURCE_OUTPUT) + keep_output(monitor, SOURCE_ERROR); count++)
        continue;
    read_reports(monitor);
    return wait_status;
}

static void describe_end(struct monitor *monitor, int wrapper_status, struct buffer *json)
{
    static const char *const reasons[] = { NULL, "killed", "cancelled", "timed_out", "timed_out", "restored" };
    int status = monitor->has_report ? monitor->report.wait_status : wrapper_status;
    int number = status != NO_STATUS && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    /* bubblewrap tells of a supervisor that was killed as a shell would. */
    if (!monitor->has_report && !number && WEXITSTATUS(status) > 128)
        number = WEXITSTATUS(status) - 128;
    enum stop_cause cause = monitor->has_report ? monitor->report.cause : monitor->cause;
    emit_text(json, "reason", reasons[cause] ?: number ? "killed" : monitor->has_report ? "exited" : "lost");
    emit_number_if(json, "signal", (uint64_t)number);
    if (monitor->has_report && status != NO_STATUS && !number)
        emit_number(json, "exitCode", WEXITSTATUS(status));
    if (monitor->report.ran_out_of_memory)
        emit_boolean(json, "outOfMemory", true);
    if (cause == STOP_IDLE)
        emit_text(json, "detail", "it was idle for longer than its idle timeout");
}

static void describe_failure(struct slice complaint, struct buffer *json)
{
    while (complaint.size && strchr("\n .", complaint.data[complaint.size - 1]))
        complaint.size--;
    emit_text(json, "reason", "spawn_failed");
    emit_string(json, "detail", complaint.size ? complaint : SLICE("the sandbox ended before its command ran"));
}

static bool watch(struct monitor *monitor, struct error *error)
{
    BUFFER_AUTO struct buffer json = { 0 };
    emit_open(&json, NULL, '{');
    bool runs = start_supervisor(monitor, error);
    int wrapper_status = runs ? await_end(monitor) : 0;
    if (monitor->has_started)
        describe_end(monitor, wrapper_status, &json);
    else
        describe_failure(redact_text(monitor->recorder.redactors[0].secrets,
                                     runs ? buffer_slice(&monitor->complaint) : slice_of(error->text), &monitor->arena),
                         &json);
    emit_close(&json, '}');
    recorder_close(&monitor->recorder);
    DESCRIPTOR_AUTO int directory = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_replace(directory, arena_format(&monitor->arena, ENDING_FILE, (unsigned)monitor->options.attempt.value),
                        buffer_slice(&json), error);
}

static bool read_options(struct monitor *monitor, struct words arguments, struct error *error)
{
#define AT(member) offsetof(struct monitor_options, member)
    static const struct option_row rows[] = {
        { "attempt", "N", OPTION_COUNT, AT(attempt) },
        { "log-bytes", "N", OPTION_COUNT, AT(log_bytes) },
        { "deadline", "MS", OPTION_COUNT, AT(deadline) },
        { "descriptors", "N", OPTION_COUNT, AT(descriptors) },
        { "protect-devices", NULL, OPTION_FLAG, AT(wrapper.protects_devices) },
        { "cgroup", "FILE", OPTION_LIST, AT(wrapper.cgroups) },
        { 0 },
    };
    struct command_line line = { 0 };
    if (!options_parse((const struct option_row *[]){ rows, NULL }, arguments, &monitor->options, &line,
                       &monitor->arena, error))
        return false;
    monitor->options.wrapper.command = line.command;
    return (monitor->options.attempt.value &&
            monitor->options.descriptors.value <= PROCESS_DESCRIPTORS_MAX - DESCRIPTOR_FIRST_EXTRA) ||
           fail(error, STATUS_INVALID_PARAMS, "this command is only for the broker to run");
}

static bool run(struct monitor *monitor, struct error *error)
{
    struct json secrets = scan_get(channel_read_json(DESCRIPTOR_LAUNCH, &monitor->arena), "secrets");
    bool has_wrapper = monitor->options.wrapper.command.count;
    monitor->sources[SOURCE_CONTROL] = (struct pollfd){ open_control(monitor), POLLIN, 0 };
    if (monitor->sources[SOURCE_CONTROL].fd < 0)
        return errno == EEXIST || fail_errno(error, "cannot make the sandbox's control file");
    monitor->sources[SOURCE_RENDEZVOUS] = (struct pollfd){ has_wrapper ? -1 : wrapper_listen(error), POLLIN, 0 };
    if ((!has_wrapper && monitor->sources[SOURCE_RENDEZVOUS].fd < 0) ||
        !recorder_open(&monitor->recorder, monitor->options.log_bytes.value, words_of(secrets, &monitor->arena), error))
        return false;
    pid_t detached = fork();
    if (detached != 0)
        return detached > 0 || fail_errno(error, "cannot detach");
    /* Standard error is the actor's pipe too, and it waits for both to close. */
    dup2(STDIN_FILENO, STDERR_FILENO);
    monitor->sources[SOURCE_CHILDREN] = (struct pollfd){ process_watch_children(), POLLIN, 0 };
    monitor->kill_ms = clock_steady_ms() + (has_wrapper ? START_PATIENCE_MS : CONTAINER_PATIENCE_MS);
    return watch(monitor, error);
}

int monitor_main(struct words arguments)
{
    static struct monitor monitor;
    struct error error;
    if (read_options(&monitor, arguments, &error) && run(&monitor, &error))
        return 0;
    fputs(error.text, stderr);
    return 1;
}
