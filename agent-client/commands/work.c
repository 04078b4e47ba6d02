#include "agent-client/commands/work.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/commands/print.h"
#include "common/file.h"
#include "common/process.h"

enum {
    LEASE_DEFAULT_MS = 30000,
};

struct attempt {
    struct invocation *invocation;
    struct arena arena;
    const char *lease;
    uint64_t lease_ms;
    int children, output;
    pid_t process;
    struct buffer printed;
    int wait_status;
};

static void export_task(struct json task, struct arena *arena)
{
    setenv("SHOAL_TASK_ID", member_text(task, "id", arena), 1);
    setenv("SHOAL_TASK_KEY", member_text(task, "key", arena), 1);
    setenv("SHOAL_TASK_ATTEMPT", member_text(task, "attempt", arena), 1);
}

static bool start(struct attempt *attempt, struct json task)
{
    struct error *error = error_of(attempt->invocation);
    const char *line = arena_format(&attempt->arena, "%.*s\n", SLICE_ARGS(scan_get(task, "payload").text));
    DESCRIPTOR_AUTO int input = descriptor_holding(slice_of(line));
    int output[2];
    if (input < 0 || pipe2(output, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot give the task to the command");
    export_task(task, &attempt->arena);
    struct process_plan plan = { attempt->invocation->command_words.items,
                                 .descriptors = { input, output[1], STDERR_FILENO }, .descriptor_count = 3,
                                 .new_session = true, .signal_when_orphaned = SIGKILL };
    attempt->process = process_start(&plan, error);
    attempt->output = output[0];
    close(output[1]);
    fcntl(attempt->output, F_SETFL, O_NONBLOCK);
    return attempt->process > 0;
}

static bool call_with_lease(struct attempt *attempt, const char *method)
{
    emit_text(&attempt->invocation->params, "lease", attempt->lease);
    return invoke(attempt->invocation, method);
}

/* Keeps no more than shows that the output is too large, and goes on reading so that the command can finish. */
static bool read_output(struct attempt *attempt)
{
    ssize_t size = attempt->output < 0 ? -1 : descriptor_read_some(attempt->output, &attempt->printed);
    attempt->printed.size = lesser(attempt->printed.size, attempt->invocation->client.request_bytes_max);
    if (size == 0)
        descriptor_close(&attempt->output);
    return size > 0;
}

/* Renews the lease until the command ends. If that fails, the task is somebody else's, and the command is killed. */
static bool await_command(struct attempt *attempt)
{
    bool has_lease = true, has_ended = false;
    for (uint64_t renew_ms = clock_steady_ms() + attempt->lease_ms / 3; has_lease && !has_ended;) {
        struct pollfd watched[] = { { attempt->output, POLLIN, 0 }, { attempt->children, POLLIN, 0 } };
        poll(watched, COUNT_OF(watched), clock_left_ms(renew_ms));
        read_output(attempt);
        has_ended =
            process_read_signal(attempt->children) && waitpid(attempt->process, &attempt->wait_status, WNOHANG) > 0;
        if (!has_ended && !clock_left_ms(renew_ms)) {
            renew_ms = clock_steady_ms() + attempt->lease_ms / 3;
            has_lease = call_with_lease(attempt, "queue.renew");
        }
    }
    kill(-attempt->process, SIGKILL);
    if (!has_ended)
        process_wait(attempt->process);
    for (int count = 0; count < 64 && read_output(attempt); count++)
        continue;
    return has_lease;
}

static bool report_failure(struct attempt *attempt, const char *why)
{
    fprintf(stderr, "shoal-agent: task %s failed: %s\n", variable("SHOAL_TASK_ID"), why);
    emit_text(&attempt->invocation->params, "error", why);
    return call_with_lease(attempt, "queue.fail");
}

static bool report(struct attempt *attempt)
{
    struct invocation *invocation = attempt->invocation;
    struct slice printed = buffer_slice(&attempt->printed);
    if (attempt->wait_status)
        return report_failure(attempt, arena_format(&attempt->arena, "the command %s",
                                                    process_describe_end(attempt->wait_status, &attempt->arena)));
    while (printed.size && printed.data[printed.size - 1] == '\n')
        printed.size--;
    bool is_whole = attempt->printed.size < invocation->client.request_bytes_max;
    if (!is_whole)
        return report_failure(attempt, "its output is larger than a request may be");
    bool is_stored =
        (!printed.size || emit_json_or_string(&invocation->params, "result", printed, error_of(invocation))) &&
        call_with_lease(attempt, "queue.finish");
    enum status status = error_of(invocation)->status;
    if (!is_stored && (status == STATUS_INVALID_PARAMS || status == STATUS_TOO_LARGE || status == STATUS_LIMIT_REACHED))
        return report_failure(attempt, arena_text(&attempt->arena, slice_of(error_of(invocation)->text)));
    return is_stored;
}

static bool run_task(struct invocation *invocation, struct json task, int children)
{
    struct attempt attempt = { invocation, .lease_ms = number_or(invocation->flags.lease, LEASE_DEFAULT_MS),
                               .children = children, .output = -1 };
    attempt.lease = member_text(task, "lease", &attempt.arena);
    bool has_started = start(&attempt, task);
    bool is_reported = has_started && await_command(&attempt) && report(&attempt);
    /* A command that cannot start would fail every task, so the worker hands this one back and stops. */
    if (!has_started) {
        struct error cause = *error_of(invocation);
        report_failure(&attempt, cause.text);
        *error_of(invocation) = cause;
    }
    descriptor_close(&attempt.output);
    buffer_fini(&attempt.printed);
    arena_fini(&attempt.arena);
    if (is_reported || error_of(invocation)->status != STATUS_LEASE_LOST)
        return is_reported;
    fprintf(stderr, "shoal-agent: %s\n", error_of(invocation)->text);
    return true;
}

bool run_work(struct invocation *invocation)
{
    if (!invocation->command_words.count)
        return fail(error_of(invocation), STATUS_INVALID_PARAMS, "give the command to run after --");
    emit_text(&invocation->params, "queue", operand(invocation, 0));
    if (!invoke(invocation, "queue.status") && error_of(invocation)->status == STATUS_NOT_FOUND)
        fprintf(stderr, "shoal-agent: %s yet; waiting for its first task\n", error_of(invocation)->text);
    DESCRIPTOR_AUTO int children = process_watch_children();
    for (;;) {
        emit_text(&invocation->params, "queue", operand(invocation, 0));
        emit_number(&invocation->params, "leaseMs", number_or(invocation->flags.lease, LEASE_DEFAULT_MS));
        emit_boolean(&invocation->params, "untilDrained", !invocation->flags.follow);
        if (!invoke_until(invocation, "queue.claim", "wait", CLOCK_NEVER, NULL))
            return error_of(invocation)->status == STATUS_SESSION_CLOSED;
        struct json task = scan_get(invocation->result, "task");
        if (scan_is_true(scan_get(invocation->result, "drained")))
            return true;
        if (task.kind == KIND_OBJECT && !run_task(invocation, task, children))
            return false;
    }
}
