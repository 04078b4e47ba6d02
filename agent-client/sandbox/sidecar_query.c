/* One run of Claude Code for the sidecar. Its messages go to the client, and its complaints to the sandbox's log. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/sandbox/offspring.h"
#include "agent-client/sandbox/sidecar.h"
#include "common/clock.h"
#include "common/driver_files.h"
#include "common/file.h"
#include "common/process.h"
#include "common/units.h"

#define STREAM_HEAD                                                                                                    \
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no\r\n"       \
    "Connection: close\r\n\r\n"

enum {
    SILENCE_DEFAULT_MS = 300000,
    KEEP_ALIVE_MS = 15000,
    QUIET_MS = 250,
    /* The result waits this long for the program to exit, so that the next query finds the conversation saved. */
    EXIT_PATIENCE_MS = 2000,
    LINE_SIZE_MAX = 16 << 20,
    COMPLAINT_SIZE_MAX = 2048,
};

enum watch {
    WATCH_OUTPUT,
    WATCH_ERRORS,
    WATCH_CLIENT,
    WATCH_COUNT,
};

struct run {
    struct pollfd watched[WATCH_COUNT];
    struct buffer unread, events, result, complaint;
    uint64_t silence_ms, deadline_ms;
};

static void take_output(struct run *run)
{
    size_t searched = run->unread.size;
    if (descriptor_read_some(run->watched[WATCH_OUTPUT].fd, &run->unread) <= 0) {
        descriptor_close(&run->watched[WATCH_OUTPUT].fd);
        buffer_append_byte(&run->unread, '\n');
    }
    if (!memchr(run->unread.data + searched, '\n', run->unread.size - searched))
        return;
    struct slice rest = buffer_slice(&run->unread), line;
    for (line = slice_split(&rest, '\n'); rest.data && !run->result.size; line = slice_split(&rest, '\n')) {
        size_t from = run->events.size;
        run->deadline_ms = clock_steady_ms() + run->silence_ms;
        if (!query_translate(line, &run->events))
            continue;
        buffer_append(&run->result, slice_after(buffer_slice(&run->events), from));
        run->events.size = from;
        run->deadline_ms = clock_steady_ms() + EXIT_PATIENCE_MS;
    }
    buffer_drop_front(&run->unread, run->unread.size - line.size);
}

static void take_errors(struct run *run)
{
    struct buffer *complaint = &run->complaint;
    buffer_drop_front(complaint, complaint->size - lesser(complaint->size, COMPLAINT_SIZE_MAX));
    size_t from = complaint->size;
    if (descriptor_read_some(run->watched[WATCH_ERRORS].fd, complaint) <= 0)
        descriptor_close(&run->watched[WATCH_ERRORS].fd);
    descriptor_write_all(STDERR_FILENO, slice_after(buffer_slice(complaint), from));
}

static bool has_exited(pid_t process)
{
    siginfo_t end = { 0 };
    return waitid(P_PID, (id_t)process, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid;
}

/* NULL once the program has written all that it will; otherwise why it has to be stopped. */
static const char *follow(struct run *run, pid_t process)
{
    struct pollfd *watched = run->watched;
    for (unsigned quiet_count = 0; watched[WATCH_OUTPUT].fd >= 0;) {
        int left_ms = clock_left_ms(run->deadline_ms);
        if (!left_ms)
            return "query timed out";
        /* A child may hold the output open after that. Asking before the poll leaves no last words unread. */
        bool had_exited = has_exited(process);
        bool is_quiet = !poll(watched, WATCH_COUNT, left_ms < QUIET_MS ? left_ms : QUIET_MS);
        if (is_quiet && had_exited)
            break;
        if (is_quiet && ++quiet_count % (KEEP_ALIVE_MS / QUIET_MS) == 0)
            buffer_append_text(&run->events, ": keep-alive\n\n");
        if (watched[WATCH_ERRORS].revents)
            take_errors(run);
        if (watched[WATCH_OUTPUT].revents)
            take_output(run);
        if (watched[WATCH_CLIENT].revents ||
            !descriptor_write_all(watched[WATCH_CLIENT].fd, buffer_slice(&run->events)))
            return "the client has left";
        run->events.size = 0;
        if (run->unread.size > LINE_SIZE_MAX)
            return "a message has more than 16 MiB";
    }
    return NULL;
}

static int await_exit(pid_t process, uint64_t patience_ms)
{
    int wait_status = 0;
    for (uint64_t until_ms = clock_steady_ms() + patience_ms; !waitpid(process, &wait_status, WNOHANG);
         clock_sleep_ms(2))
        if (!clock_left_ms(until_ms))
            kill(process, SIGKILL);
    return wait_status;
}

/* What a finished query started, such as a server, goes on running. */
static void conclude(struct run *run, pid_t process, const char *failure, struct arena *arena)
{
    const char *end = process_describe_end(await_exit(process, failure ? 0 : EXIT_PATIENCE_MS), arena);
    if (failure && !run->result.size)
        offspring_kill();
    if (poll(&run->watched[WATCH_ERRORS], 1, 0) > 0)
        take_errors(run);
    failure = failure ?: arena_format(arena, "claude %s: %s", end, buffer_text(&run->complaint));
    fprintf(stderr, "query %d: %s\n", (int)process, run->result.size ? "answered" : failure);
    if (!run->result.size)
        query_add_error(failure, &run->result);
    descriptor_write_all(run->watched[WATCH_CLIENT].fd, buffer_slice(&run->result));
}

/* This process ends with the query, so nothing is freed. The prompt goes by descriptor, as it may outgrow an argument.
 */
bool sidecar_run_query(int client, const struct query *query, struct error *error)
{
    static struct arena arena;
    static struct run run = { .silence_ms = SILENCE_DEFAULT_MS };
    const char *timeout = variable("QUERY_TIMEOUT");
    int output[2], errors[2];
    if (timeout && !units_duration_ms(timeout, &run.silence_ms, error))
        return fail_within(error, "QUERY_TIMEOUT");
    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make pipes");
    if (query->output_tokens)
        putenv(arena_format(&arena, "CLAUDE_CODE_MAX_OUTPUT_TOKENS=%u", (unsigned)query->output_tokens));
    query->arguments.items[0] = variable(PROGRAM_VARIABLE) ?: query->arguments.items[0];
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct process_plan plan = { query->arguments.items,
                                 .descriptors = { descriptor_holding(query->prompt), output[1], errors[1] },
                                 .descriptor_count = 3, .signal_when_orphaned = SIGKILL };
    pid_t process = process_start(&plan, error);
    if (process < 0)
        return false;
    close(output[1]);
    close(errors[1]);
    fprintf(stderr, "query %d: started\n", (int)process);
    run.watched[WATCH_OUTPUT] = (struct pollfd){ output[0], POLLIN, 0 };
    run.watched[WATCH_ERRORS] = (struct pollfd){ errors[0], POLLIN, 0 };
    run.watched[WATCH_CLIENT] = (struct pollfd){ client, POLLRDHUP, 0 };
    run.deadline_ms = clock_steady_ms() + run.silence_ms;
    descriptor_write_all(client, SLICE(STREAM_HEAD));
    conclude(&run, process, follow(&run, process), &arena);
    return true;
}
