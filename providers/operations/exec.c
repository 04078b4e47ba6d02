/* Running a command in a sandbox: whole, or as a stream that the caller reads by offset. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/sandbox_service.h"
#include "providers/operations/operation.h"
#include "providers/output.h"

enum {
    EXEC_ID_SIZE = 32,
    TIMEOUT_DEFAULT_MS = 120000,
    OUTPUT_DEFAULT = 1 << 20,
    OUTPUT_MAX = 10 << 20,
    WAIT_MAX_MS = 60000,
    ANSWER_GRACE_MS = 2000,
    /* For a whole exec whose worker has been stopped from inside, and so cannot enforce its timeout. */
    OVERDUE_MS = 10000,
};

static const char *socket_path(const struct operation *operation)
{
    return SANDBOX_PATH(&operation->subject.sandbox, EXEC_DIRECTORY "/%s", operation->asked.exec_id);
}

static const char *ending_path(const struct operation *operation)
{
    return arena_format(operation->arena, "%s" EXEC_ENDING_SUFFIX, socket_path(operation));
}

static bool check_id(struct operation *operation)
{
    char *made_up = arena_zeroed(operation->arena, EXEC_ID_SIZE + 1);
    random_hex(made_up, EXEC_ID_SIZE);
    operation->asked.exec_id = operation->asked.exec_id ?: made_up;
    return is_hex(operation->asked.exec_id, EXEC_ID_SIZE) ||
           fail(operation->error, STATUS_INVALID_PARAMS, "execId must be %d hexadecimal digits", EXEC_ID_SIZE);
}

static bool describe_command(struct operation *operation)
{
    const struct asked *asked = &operation->asked;
    struct buffer *request = &operation->request;
    struct words command = { 0 }, environment = { 0 };
    if (!plan_read_command(asked->command, &command, operation->arena, operation->error) ||
        !plan_read_environment(asked->environment, &environment, operation->arena, operation->error))
        return false;
    if (asked->columns.given != asked->rows.given ||
        (asked->columns.given && (!asked->columns.value || !asked->rows.value)))
        return fail(operation->error, STATUS_INVALID_PARAMS, "a terminal takes both columns and rows, each at least 1");
    words_emit(command, "command", request);
    words_emit(environment, "env", request);
    emit_text(request, "cwd", asked->directory);
    emit_number(request, "timeoutMs", asked->timeout.value);
    emit_number(request, "columns", asked->columns.value);
    emit_number(request, "rows", asked->rows.value);
    return true;
}

static bool note_failure(struct operation *operation)
{
    emit_text(&operation->event, "execId", operation->asked.exec_id);
    emit_text(&operation->event, "error", operation->error->text);
    operation_note(operation, "sandbox.execEnded");
    return false;
}

/* The socket's name is taken once, so a start that is repeated under one id runs one command. */
static bool start(struct operation *operation)
{
    if (!check_id(operation) || !describe_command(operation) ||
        !directory_make(SANDBOX_PATH(&operation->subject.sandbox, EXEC_DIRECTORY), operation->error))
        return false;
    DESCRIPTOR_AUTO int listener = listen_at_path(socket_path(operation), operation->error);
    if (listener < 0)
        return operation->error->status == STATUS_NAME_IN_USE;
    emit_text(&operation->event, "execId", operation->asked.exec_id);
    emit_raw(&operation->event, "command", operation->asked.command.text);
    emit_string_if(&operation->event, "user", slice_of(operation->asked.user));
    /* Nothing runs that the log does not show. */
    if (operation_note(operation, "sandbox.exec") && operation_ask(operation, "exec", listener))
        return true;
    if (operation->error->status != STATUS_UNAVAILABLE && operation->error->status != STATUS_TIMED_OUT)
        unlink(socket_path(operation));
    return note_failure(operation);
}

bool operate_exec_start(struct operation *operation)
{
    if (!start(operation))
        return false;
    emit_text(operation->result, "execId", operation->asked.exec_id);
    return true;
}

/* `output` borrows from the conduit. A worker that is asleep answers nothing, which is no failure. */
static bool ask(struct operation *operation, struct exec_ask question, struct slice input, struct exec_answer *answer,
                struct slice *output)
{
    struct conduit *conduit = &operation->conduit;
    struct error *error = operation->error;
    conduit_fini(conduit);
    *conduit = conduit_on(-1, operation->subject.sandbox.cancelled, (int)question.wait_ms + ANSWER_GRACE_MS);
    *answer = (struct exec_answer){ .input_offset = question.input_offset };
    *output = NO_SLICE;
    if (conduit_connect(conduit, socket_path(operation), error) &&
        conduit_send(conduit, CONDUIT_DATA, BYTES_OF(question), input, error) && conduit_receive(conduit, error))
        return conduit_take(conduit, answer, sizeof *answer, output, error);
    if (error->status == STATUS_NOT_FOUND || error->status == STATUS_OUTCOME_UNKNOWN)
        return fail(error, STATUS_OUTCOME_UNKNOWN,
                    "outcome unknown: the sandbox ended, or what watched the command in it was killed");
    return error->status == STATUS_TIMED_OUT;
}

static void emit_ending(const struct exec_answer *answer, struct buffer *out)
{
    int status = (int)answer->wait_status;
    emit_number(out, WIFEXITED(status) ? "exitCode" : "signal",
                (uint64_t)(WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status)));
    emit_boolean(out, "timedOut", answer->has_timed_out);
    emit_number(out, "durationMs", answer->duration_ms);
}

static void let_go(struct operation *operation, const struct exec_answer *answer, uint64_t offset)
{
    struct exec_answer unused;
    struct slice nothing;
    emit_text(&operation->event, "execId", operation->asked.exec_id);
    emit_ending(answer, &operation->event);
    operation_note(operation, "sandbox.execEnded");
    ask(operation, (struct exec_ask){ offset, .is_last = true }, NO_SLICE, &unused, &nothing);
}

struct gathered {
    struct buffer streams[2];
    uint64_t omitted[2], size_max;
};

static bool gather(struct gathered *gathered, struct slice pieces, struct error *error)
{
    struct piece_header header;
    for (struct slice bytes; piece_take(&pieces, &header, &bytes);) {
        size_t stream = header.stream == STREAM_ERROR;
        struct slice kept = slice_head(bytes, gathered->size_max - gathered->streams[stream].size);
        buffer_append(&gathered->streams[stream], kept);
        gathered->omitted[stream] += bytes.size - kept.size;
    }
    return !pieces.size || fail(error, STATUS_FAILED, "the sandbox sent malformed output");
}

static bool await_whole(struct operation *operation, struct slice input, struct gathered *gathered,
                        struct exec_answer *answer)
{
    uint64_t offset = 0, until_ms = clock_steady_ms() + operation->asked.timeout.value + OVERDUE_MS;
    for (*answer = (struct exec_answer){ 0 }; !answer->has_ended;) {
        struct slice output;
        uint64_t input_offset = lesser(answer->input_offset, input.size);
        struct exec_ask question = { offset, lesser(WAIT_MAX_MS, (uint64_t)clock_left_ms(until_ms)), input_offset,
                                     .ends_input = true };
        if (!question.wait_ms)
            return fail(operation->error, STATUS_OUTCOME_UNKNOWN,
                        "outcome unknown: the command is past its timeout, and the sandbox does not answer");
        if (!ask(operation, question, slice_after(input, input_offset), answer, &output) ||
            !gather(gathered, output, operation->error))
            return false;
        offset += output.size;
    }
    let_go(operation, answer, offset);
    return true;
}

static void emit_gathered(const struct gathered *gathered, const struct exec_answer *answer, struct buffer *out)
{
    emit_base64(out, "stdout", buffer_slice(&gathered->streams[0]));
    emit_base64(out, "stderr", buffer_slice(&gathered->streams[1]));
    emit_number(out, "stdoutOmittedBytes", gathered->omitted[0]);
    emit_number(out, "stderrOmittedBytes", gathered->omitted[1]);
    emit_ending(answer, out);
}

bool operate_exec(struct operation *operation)
{
    struct asked *asked = &operation->asked;
    struct gathered gathered = { .size_max = number_or(asked->output_max, OUTPUT_DEFAULT) };
    struct exec_answer answer;
    BUFFER_AUTO struct buffer input = { 0 };
    asked->timeout.value = number_or(asked->timeout, TIMEOUT_DEFAULT_MS);
    if (gathered.size_max > OUTPUT_MAX || !asked->timeout.value || asked->timeout.value > EXEC_TIMEOUT_MAX_MS)
        return fail(operation->error, STATUS_INVALID_PARAMS,
                    "maxOutputBytes may be %d, and timeoutMs from 1 to %d; sandbox.execStart has neither limit",
                    OUTPUT_MAX, EXEC_TIMEOUT_MAX_MS);
    if (!base64_read(&input, asked->input, "input", operation->error) || !start(operation))
        return false;
    bool has_ended = await_whole(operation, buffer_slice(&input), &gathered, &answer) || note_failure(operation);
    if (has_ended)
        emit_gathered(&gathered, &answer, operation->result);
    unlink(socket_path(operation));
    buffer_fini(&gathered.streams[0]);
    buffer_fini(&gathered.streams[1]);
    return has_ended;
}

/* Kept here before the worker is let go, so that the call which tells of it can be repeated. */
static void keep_ending(struct operation *operation, const struct exec_answer *answer)
{
    BUFFER_AUTO struct buffer ending = { 0 };
    emit_open(&ending, NULL, '{');
    emit_ending(answer, &ending);
    emit_number(&ending, "offset", operation->asked.offset.value);
    emit_close(&ending, '}');
    emit_raw(operation->result, "ending", buffer_slice(&ending));
    if (file_write(ending_path(operation), buffer_slice(&ending)))
        let_go(operation, answer, operation->asked.offset.value);
}

static bool emit_kept_ending(struct operation *operation, struct json ending)
{
    uint64_t end = scan_number(scan_get(ending, "offset"));
    if (operation->asked.offset.value < end)
        return fail(operation->error, STATUS_GAP, "the output before offset %ju has been read, and is no longer kept",
                    (uintmax_t)end);
    buffer_format(operation->result, "\"pieces\":[],\"offset\":%ju,\"inputOffset\":%ju,\"ending\":%s", (uintmax_t)end,
                  (uintmax_t)operation->asked.input_offset.value, ending.text.data);
    return true;
}

bool operate_exec_stream(struct operation *operation)
{
    const struct asked *asked = &operation->asked;
    BUFFER_AUTO struct buffer input = { 0 };
    struct exec_ask question = { asked->offset.value,
                                 lesser(asked->wait.value, WAIT_MAX_MS),
                                 asked->input_offset.value,
                                 (uint32_t)lesser(asked->columns.value, UINT16_MAX),
                                 (uint32_t)lesser(asked->rows.value, UINT16_MAX),
                                 (uint32_t)asked->signal.value,
                                 (uint32_t)asked->ends_input.value };
    struct exec_answer answer;
    struct slice output;
    if (!check_id(operation) || !base64_read(&input, asked->input, "input", operation->error))
        return false;
    if (asked->signal.value >= NSIG)
        return fail(operation->error, STATUS_INVALID_PARAMS, "signal must be below %d", NSIG);
    if (access(socket_path(operation), F_OK) != 0)
        return fail(operation->error, STATUS_NOT_FOUND,
                    "the sandbox has no such exec; one is kept for an hour after it ends");
    if (file_read_json(ending_path(operation), operation->arena).kind ||
        !ask(operation, question, buffer_slice(&input), &answer, &output)) {
        struct json kept = file_read_json(ending_path(operation), operation->arena);
        return kept.kind && emit_kept_ending(operation, kept);
    }
    uint64_t offset = asked->offset.value;
    emit_open(operation->result, "pieces", '[');
    offset += pieces_emit(output, operation->result);
    emit_close(operation->result, ']');
    emit_number(operation->result, "offset", offset);
    emit_number(operation->result, "inputOffset", answer.input_offset);
    if (answer.has_ended)
        keep_ending(operation, &answer);
    return true;
}
