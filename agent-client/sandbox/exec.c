/*
 * The worker behind one exec. It keeps the command's output until a later ask shows that it has arrived, and stops
 * reading when a window is full. So a stream of any size can be cut anywhere and resumed, even across a broker's
 * restart.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent-client/sandbox/exec_start.h"
#include "agent-client/sandbox/offspring.h"
#include "agent-client/sandbox/recorder.h"
#include "common/file.h"
#include "common/process.h"
#include "common/sandbox_service.h"

enum {
    WINDOW_BYTES = 512 * 1024,
    ASK_PATIENCE_MS = 5000,
    BUSY_TICK_MS = 200,
    /* How long an ending waits for somebody to fetch it. */
    UNCLAIMED_MS = 60 * 60 * 1000,
};

enum watch {
    WATCH_OUTPUT,
    WATCH_ERRORS,
    WATCH_INPUT,
    WATCH_LISTENER,
    WATCH_CHILDREN,
    WATCH_COUNT,
};

struct asker {
    struct conduit conduit;
    struct exec_ask ask;
    struct slice input; /* In the conduit's piece. */
    uint64_t until_ms;
};

struct exec {
    struct started command;
    int listener, children;
    struct redactor redactors[2];
    struct buffer output, input; /* Pieces from `output_offset` on; bytes that the command has yet to take. */
    uint64_t output_offset, started_ms, deadline_ms;
    struct exec_answer state;
    bool is_over, input_has_ended;
    struct asker waiting; /* The one ask that waits; its socket is -1 if there is none. */
};

/* One read, of at most `size_max`. Returns its size. */
static size_t take_output(struct exec *exec, enum watch watch, size_t size_max)
{
    static char bytes[PIECE_SIZE_MAX];
    int *descriptor = watch == WATCH_OUTPUT ? &exec->command.output : &exec->command.errors;
    ssize_t size = *descriptor < 0 ? 0 : read(*descriptor, bytes, lesser(size_max, sizeof bytes));
    if (size == 0 || (size < 0 && errno != EAGAIN))
        descriptor_close(descriptor);
    /* What the command left running may go on printing. That is read, so that it is not killed for it, and dropped. */
    if (size > 0 && !exec->is_over) {
        pieces_add(&exec->output, &exec->redactors[watch], watch == WATCH_OUTPUT ? STREAM_OUTPUT : STREAM_ERROR,
                   (struct slice){ bytes, (size_t)size });
        note_activity();
    }
    return size > 0 ? (size_t)size : 0;
}

/* Takes what was printed up to now, and no more. */
static void drain(struct exec *exec, enum watch watch, int descriptor)
{
    int left = WINDOW_BYTES;
    if (!exec->command.has_terminal)
        ioctl(descriptor, FIONREAD, &left);
    for (size_t size = 1; left > 0 && size; left -= (int)size)
        size = take_output(exec, watch, (size_t)left);
    pieces_add(&exec->output, &exec->redactors[watch], watch == WATCH_OUTPUT ? STREAM_OUTPUT : STREAM_ERROR, NO_SLICE);
}

static void conclude(struct exec *exec, int wait_status)
{
    drain(exec, WATCH_OUTPUT, exec->command.output);
    drain(exec, WATCH_ERRORS, exec->command.errors);
    exec->is_over = true;
    exec->state.wait_status = (uint32_t)wait_status;
    exec->state.duration_ms = clock_steady_ms() - exec->started_ms;
    exec->deadline_ms = clock_steady_ms() + UNCLAIMED_MS;
    descriptor_close(&exec->command.input);
    if (exec->command.has_terminal)
        descriptor_close(&exec->command.output);
}

static void reap(struct exec *exec)
{
    while (process_read_signal(exec->children))
        continue;
    int wait_status;
    for (pid_t child; (child = waitpid(-1, &wait_status, WNOHANG)) > 0;)
        if (child == exec->command.process && !exec->is_over)
            conclude(exec, wait_status);
}

static void kill_tree(struct exec *exec)
{
    kill(-exec->command.process, SIGKILL);
    int wait_status = process_wait(exec->command.process);
    offspring_kill();
    conclude(exec, wait_status);
}

static void give_input(struct exec *exec)
{
    ssize_t size = exec->input.size && exec->command.input >= 0
                       ? write(exec->command.input, exec->input.data, exec->input.size)
                       : 0;
    if (size < 0 && errno != EAGAIN)
        descriptor_close(&exec->command.input);
    buffer_drop_front(&exec->input, exec->command.input < 0 ? exec->input.size : size > 0 ? (size_t)size : 0);
    if (exec->input_has_ended && !exec->input.size)
        descriptor_close(&exec->command.input);
}

/* Whole or not at all. What it has had before is passed over, so an ask can be repeated. */
static bool accept_input(struct exec *exec, const struct asker *asker)
{
    uint64_t end = asker->ask.input_offset + asker->input.size, *offset = &exec->state.input_offset;
    if (end > *offset && exec->input.size >= WINDOW_BYTES)
        return false;
    if (end > *offset) {
        buffer_append(&exec->input, slice_after(asker->input, *offset - asker->ask.input_offset));
        *offset = end;
    }
    exec->input_has_ended |= asker->ask.ends_input;
    give_input(exec);
    return asker->input.size;
}

static void answer(struct exec *exec, struct asker *asker)
{
    struct error ignored;
    bool is_current = asker->ask.offset == exec->output_offset;
    exec->state.has_ended = exec->is_over && is_current && !exec->output.size;
    conduit_send(&asker->conduit, CONDUIT_DONE, BYTES_OF(exec->state),
                 is_current ? buffer_slice(&exec->output) : NO_SLICE, &ignored);
    conduit_fini(&asker->conduit);
}

static bool answer_if_due(struct exec *exec, struct asker *asker)
{
    bool is_due = accept_input(exec, asker) || exec->output.size || exec->is_over || !clock_left_ms(asker->until_ms);
    if (is_due)
        answer(exec, asker);
    return is_due;
}

static bool forget_output(struct exec *exec, uint64_t offset, struct error *error)
{
    uint64_t at = exec->output_offset;
    for (struct piece_header header; at < offset && at < exec->output_offset + exec->output.size;
         at += sizeof header + header.size)
        memcpy(&header, exec->output.data + (at - exec->output_offset), sizeof header);
    if (offset < exec->output_offset)
        return fail(error, STATUS_GAP, "the output before offset %ju has been read, and is no longer kept",
                    (uintmax_t)exec->output_offset);
    if (at != offset)
        return fail(error, STATUS_INVALID_PARAMS, "offset %ju is not one that this call returned", (uintmax_t)offset);
    buffer_drop_front(&exec->output, offset - exec->output_offset);
    exec->output_offset = offset;
    return true;
}

static bool obey(struct exec *exec, const struct exec_ask *ask, struct error *error)
{
    if (ask->input_offset > exec->state.input_offset)
        return fail(error, STATUS_GAP, "the input has only come as far as offset %ju",
                    (uintmax_t)exec->state.input_offset);
    if (!forget_output(exec, ask->offset, error))
        return false;
    if (ask->columns && exec->command.has_terminal)
        terminal_resize(exec->command.output, ask->columns, ask->rows);
    if (ask->signal == SIGKILL && !exec->is_over)
        kill_tree(exec);
    else if (ask->signal && !exec->is_over)
        kill(-exec->command.process, (int)ask->signal);
    if (ask->is_last && exec->is_over)
        descriptor_close(&exec->listener);
    return true;
}

static void accept_asker(struct exec *exec)
{
    struct asker asker = { conduit_on(accept4(exec->listener, NULL, NULL, SOCK_CLOEXEC), -1, ASK_PATIENCE_MS) };
    struct error error;
    if (asker.conduit.socket < 0)
        return;
    if (!conduit_receive(&asker.conduit, &error) ||
        !conduit_take(&asker.conduit, &asker.ask, sizeof asker.ask, &asker.input, &error) ||
        !obey(exec, &asker.ask, &error)) {
        conduit_conclude(&asker.conduit, &error);
        conduit_fini(&asker.conduit);
        return;
    }
    asker.until_ms = clock_steady_ms() + asker.ask.wait_ms;
    if (answer_if_due(exec, &asker))
        return;
    if (exec->waiting.conduit.socket >= 0)
        answer(exec, &exec->waiting);
    exec->waiting = asker;
}

static void await_work(struct exec *exec, struct pollfd watched[WATCH_COUNT])
{
    const struct started *command = &exec->command;
    bool has_room = exec->is_over || exec->output.size < WINDOW_BYTES;
    watched[WATCH_OUTPUT] = (struct pollfd){ has_room ? command->output : -1, POLLIN, 0 };
    watched[WATCH_ERRORS] = (struct pollfd){ has_room ? command->errors : -1, POLLIN, 0 };
    watched[WATCH_INPUT] = (struct pollfd){ exec->input.size ? command->input : -1, POLLOUT, 0 };
    watched[WATCH_LISTENER] = (struct pollfd){ exec->listener, POLLIN, 0 };
    watched[WATCH_CHILDREN] = (struct pollfd){ exec->children, POLLIN, 0 };
    uint64_t until_ms =
        lesser(exec->deadline_ms, exec->waiting.conduit.socket >= 0 ? exec->waiting.until_ms : CLOCK_NEVER);
    /* A running command is work, but not one that waits for a reader, or a terminal that nobody uses. */
    if (!exec->is_over && has_room && !command->has_terminal) {
        note_activity();
        until_ms = lesser(until_ms, clock_steady_ms() + BUSY_TICK_MS);
    }
    poll(watched, WATCH_COUNT, clock_left_ms(until_ms));
}

static void step(struct exec *exec)
{
    struct pollfd watched[WATCH_COUNT];
    await_work(exec, watched);
    for (enum watch watch = WATCH_OUTPUT; watch <= WATCH_ERRORS; watch++)
        if (watched[watch].revents)
            take_output(exec, watch, SIZE_MAX);
    give_input(exec);
    reap(exec);
    if (!clock_left_ms(exec->deadline_ms) && !exec->is_over) {
        exec->state.has_timed_out = true;
        kill_tree(exec);
    } else if (!clock_left_ms(exec->deadline_ms)) {
        descriptor_close(&exec->listener);
        exec->deadline_ms = CLOCK_NEVER;
    }
    if (watched[WATCH_LISTENER].revents)
        accept_asker(exec);
    if (exec->waiting.conduit.socket >= 0)
        answer_if_due(exec, &exec->waiting);
}

bool serve_exec(struct service_call *call)
{
    static struct exec exec;
    uint64_t timeout_ms = scan_number(scan_get(call->request, "timeoutMs"));
    exec = (struct exec){ .listener = call->listener,
                          .children = process_watch_children(),
                          .started_ms = clock_steady_ms(),
                          .waiting.conduit.socket = -1 };
    exec.deadline_ms = timeout_ms ? exec.started_ms + timeout_ms : CLOCK_NEVER;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!exec_start(call, &exec.command))
        return false;
    /* On a terminal, holding back what might start a secret would hold back the echo of a key. */
    if (!exec.command.has_terminal)
        exec.redactors[0].secrets = exec.redactors[1].secrets =
            words_of(scan_get(call->supervisor->launch, "secrets"), &call->arena);
    conduit_conclude(&call->conduit, NULL);
    conduit_fini(&call->conduit);
    while (exec.listener >= 0 || exec.command.output >= 0 || exec.command.errors >= 0)
        step(&exec);
    return true;
}
