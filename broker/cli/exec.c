/* exec and attach: one stream, read by offset, so that it goes on where it was after any lost connection. */
#include <signal.h>
#include <unistd.h>

#include "agent-client/commands/agents.h"
#include "agent-client/commands/spawning.h"
#include "agent-client/commands/transfers.h"
#include "broker/cli/cli.h"
#include "broker/cli/terminal.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/process.h"

#define DEFAULT_SHELL "command -v bash >/dev/null && exec bash; exec sh"

const struct option_row exec_options[] = {
    { "env", "K=V", OPTION_LIST, FLAG_AT(environment), "set a variable; K alone passes on your own", 'e' },
    { "cwd", "DIR", OPTION_TEXT, FLAG_AT(directory), "where the command starts" },
    { "user", "NAME", OPTION_TEXT, FLAG_AT(user), "run it as this user of the sandbox" },
    { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "kill it and all it started, with exit code 124" },
    { 0 },
};

struct stream {
    struct invocation *invocation;
    char id[33];
    uint64_t offset, input_offset;
    struct buffer input; /* From `input_offset` on. */
    bool has_terminal, input_has_ended;
    struct terminal terminal;
    int signal; /* To pass on. */
    bool was_signalled;
};

static void add_size(struct stream *stream)
{
    if (!stream->has_terminal)
        return;
    struct terminal_size size = terminal_size();
    emit_number(&stream->invocation->params, "columns", size.columns);
    emit_number(&stream->invocation->params, "rows", size.rows);
}

static bool start(struct stream *stream, struct words command)
{
    struct invocation *invocation = stream->invocation;
    random_hex(stream->id, sizeof stream->id - 1);
    emit_text(&invocation->params, "execId", stream->id);
    add_size(stream);
    return spawn_emit(operand(invocation, 0), command, &invocation->flags, NULL, &invocation->params,
                      error_of(invocation)) &&
           invoke(invocation, "sandbox.execStart");
}

static void read_input_if_ready(struct stream *stream)
{
    size_t size_max = piece_size_for(&stream->invocation->client);
    while (!stream->input_has_ended && stream->input.size < size_max && terminal_has_input()) {
        stream->input_has_ended = descriptor_read_some(STDIN_FILENO, &stream->input) <= 0;
        /* A terminal has no end but this key. */
        if (stream->input_has_ended && stream->has_terminal)
            buffer_append_byte(&stream->input, CEOF);
    }
    /* More input is a reason to stop waiting only when there is none to deliver. */
    terminal_watch_input(&stream->terminal, !stream->input_has_ended && !stream->input.size);
}

/* The first signal goes on to the command, and a second gives up on it. */
static bool read_signals(struct stream *stream)
{
    for (int number; (number = process_read_signal(stream->terminal.signals));) {
        if (number == SIGWINCH)
            continue;
        if (stream->was_signalled)
            return fail(error_of(stream->invocation), STATUS_INTERRUPTED,
                        "interrupted; the command may still be running");
        stream->was_signalled = true;
        stream->signal = stream->has_terminal ? SIGHUP : number;
    }
    return true;
}

static bool exchange(struct stream *stream)
{
    struct invocation *invocation = stream->invocation;
    struct slice input = slice_head(buffer_slice(&stream->input), piece_size_for(&invocation->client));
    emit_text(&invocation->params, "name", operand(invocation, 0));
    emit_text(&invocation->params, "execId", stream->id);
    emit_number(&invocation->params, "offset", stream->offset);
    emit_number(&invocation->params, "inputOffset", stream->input_offset);
    emit_base64(&invocation->params, "input", input);
    emit_boolean(&invocation->params, "endInput", stream->input_has_ended && input.size == stream->input.size);
    emit_number_if(&invocation->params, "signal", (uint64_t)stream->signal);
    add_size(stream);
    stream->signal = 0;
    return invoke_until(invocation, "sandbox.execStream", "wait", CLOCK_NEVER, NULL);
}

static bool take_answer(struct stream *stream, struct json answer)
{
    uint64_t taken = lesser(scan_number(scan_get(answer, "inputOffset")) - stream->input_offset, stream->input.size);
    buffer_drop_front(&stream->input, taken);
    stream->input_offset += taken;
    stream->offset = scan_number(scan_get(answer, "offset"));
    return pieces_take(scan_get(answer, "pieces"), logs_pass_on, NULL) ||
           fail_errno(error_of(stream->invocation), "cannot write the output");
}

static bool conclude(struct invocation *invocation, struct json ending)
{
    struct json code = scan_get(ending, "exitCode");
    invocation->exit_code = (int)(code.kind ? scan_number(code) : 128 + scan_number(scan_get(ending, "signal")));
    return !scan_is_true(scan_get(ending, "timedOut")) ||
           fail(error_of(invocation), STATUS_TIMED_OUT, "the command timed out");
}

/* Nobody will read its output now, so it ends as it would on a closed pipe. */
static bool abandon(struct stream *stream)
{
    terminal_watch_input(&stream->terminal, false);
    struct error cause = *error_of(stream->invocation);
    stream->signal = SIGKILL;
    while (exchange(stream) && !scan_get(stream->invocation->result, "ending").kind)
        stream->offset = scan_number(scan_get(stream->invocation->result, "offset"));
    *error_of(stream->invocation) = cause;
    return false;
}

static bool relay(struct stream *stream)
{
    struct invocation *invocation = stream->invocation;
    while (read_signals(stream)) {
        read_input_if_ready(stream);
        bool is_answered = exchange(stream);
        if (!is_answered && error_of(invocation)->status != STATUS_INTERRUPTED)
            return false;
        if (is_answered && !take_answer(stream, invocation->result))
            return abandon(stream);
        if (is_answered && scan_get(invocation->result, "ending").kind)
            return conclude(invocation, scan_get(invocation->result, "ending"));
    }
    return false;
}

static bool run_stream(struct invocation *invocation, struct words command, bool has_terminal)
{
    struct stream stream = { invocation, .has_terminal = has_terminal };
    if (!start(&stream, command) || !terminal_open(&stream.terminal, error_of(invocation)))
        return false;
    invocation->client.interrupt = stream.terminal.wakers;
    if (has_terminal)
        terminal_set_mode(&stream.terminal, TERMINAL_RAW);
    bool succeeded = relay(&stream);
    terminal_restore(&stream.terminal);
    buffer_fini(&stream.input);
    return succeeded;
}

bool run_exec(struct invocation *invocation)
{
    return check_command_given(invocation) && run_stream(invocation, invocation->command_words, false);
}

bool run_attach(struct invocation *invocation)
{
    struct words command = invocation->command_words, environment = { 0 };
    if (!command.count)
        WORDS_ADD(&command, &invocation->arena, "sh", "-c", DEFAULT_SHELL);
    if (variable("TERM"))
        words_add(&environment, "TERM", &invocation->arena);
    words_add_all(&environment, invocation->flags.environment.items, &invocation->arena);
    invocation->flags.environment = environment;
    return run_stream(invocation, command, true);
}
