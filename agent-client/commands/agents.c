/* spawn, ps, wait, logs and kill. */
#include "agent-client/commands/agents.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "agent-client/commands/print.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/units.h"
#include "common/utf8.h"

const struct option_row spawn_options[] = {
    { "provider", "NAME", OPTION_TEXT, FLAG_AT(provider),
      "local, a sandbox (the default); or process, with no isolation" },
    { "env", "K=V", OPTION_LIST, FLAG_AT(environment), "set a variable; K alone passes on your own", 'e' },
    { "mount", "HOST:GUEST[:ro]", OPTION_LIST, FLAG_AT(mounts), "show a directory or file; writable unless :ro" },
    { "cwd", "DIR", OPTION_TEXT, FLAG_AT(directory), "where the command starts (/workspace)" },
    { "timeout", "TIME", OPTION_DURATION, FLAG_AT(timeout), "end the agent after this long" },
    { "count", "N", OPTION_COUNT, FLAG_AT(count), "start NAME-1 to NAME-N" },
    { "restart", "POLICY", OPTION_TEXT, FLAG_AT(restart), "never (the default) or on-failure" },
    { "max-restarts", "N", OPTION_COUNT, FLAG_AT(restarts), "with --restart on-failure (3)" },
    { "grant", "RIGHT", OPTION_LIST, FLAG_AT(grants), "spawn: let it start sub-agents" },
    { 0 },
};

bool spawn_emit_mount(const char *text, const char *base, struct buffer *out, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct slice mode = slice_of(text), host = slice_split(&mode, ':'), guest = slice_split(&mode, ':');
    if (!host.size || !slice_starts_with(guest, SLICE("/")) ||
        (mode.data && !slice_is(mode, "ro") && !slice_is(mode, "rw")))
        return fail(error, STATUS_INVALID_PARAMS, "mount '%s' is not HOST:/GUEST or HOST:/GUEST:ro", text);
    const char *path = arena_text(&arena, host);
    if (path[0] == '~' && (!path[1] || path[1] == '/') && variable("HOME"))
        path = arena_format(&arena, "%s%s", variable("HOME"), path + 1);
    if (base && path[0] != '/')
        path = arena_format(&arena, "%s/%s", base, path);
    char real[PATH_MAX];
    if (!realpath(path, real))
        return fail(error, STATUS_INVALID_PARAMS, "cannot mount %s: %s", path, strerror(errno));
    emit_open(out, NULL, '{');
    emit_text(out, "host", real);
    emit_string(out, "guest", guest);
    emit_boolean(out, "readOnly", slice_is(mode, "ro"));
    emit_close(out, '}');
    return true;
}

static bool emit_environment(struct words entries, struct buffer *out, struct error *error)
{
    emit_open(out, "env", '{');
    for (size_t index = 0; index < entries.count; index++) {
        struct slice value = slice_of(entries.items[index]), name = slice_split(&value, '=');
        value = value.data ? value : slice_of(getenv(entries.items[index]));
        if (!value.data || !utf8_is_valid(value))
            return fail(error, STATUS_INVALID_PARAMS, "the variable %.*s is %s", SLICE_ARGS(name),
                        value.data ? "not UTF-8" : "not set here; give it as NAME=VALUE");
        emit_foreign_key(out, name);
        emit_string(out, NULL, value);
    }
    emit_close(out, '}');
    return true;
}

bool spawn_emit(const char *name, struct words command, const struct flags *flags, const char *base, struct buffer *out,
                struct error *error)
{
    if (!command.count)
        return fail(error, STATUS_INVALID_PARAMS, "give the command to run after --");
    if (flags->timeout.given && !flags->timeout.value)
        return fail(error, STATUS_INVALID_PARAMS, "timeout must be more than 0; leave it out for no limit");
    for (size_t index = 0; index < command.count; index++)
        if (!utf8_is_valid(slice_of(command.items[index])))
            return fail(error, STATUS_INVALID_PARAMS, "word %zu of the command is not UTF-8", index + 1);
    emit_text(out, "name", name);
    words_emit(command, "command", out);
    words_emit(flags->grants, "grants", out);
    emit_string_if(out, "provider", slice_of(flags->provider));
    emit_string_if(out, "cwd", slice_of(flags->directory));
    emit_string_if(out, "restart", slice_of(flags->restart));
    emit_number_if(out, "timeoutMs", flags->timeout.value);
    if (flags->count.given)
        emit_number(out, "count", flags->count.value);
    if (flags->restarts.given)
        emit_number(out, "maxRestarts", flags->restarts.value);
    emit_open(out, "mounts", '[');
    for (size_t index = 0; index < flags->mounts.count; index++)
        if (!spawn_emit_mount(flags->mounts.items[index], base, out, error))
            return false;
    emit_close(out, ']');
    return emit_environment(flags->environment, out, error);
}

static bool run_spawn(struct invocation *invocation)
{
    if (!spawn_emit(operand(invocation, 0), invocation->command_words, &invocation->flags, NULL, &invocation->params,
                    error_of(invocation)) ||
        !invoke_patiently(invocation, "session.spawn"))
        return false;
    struct json agents = scan_get(invocation->result, "agents");
    if (invocation->flags.json) {
        print_json(invocation->result);
        return true;
    }
    if (!agents.kind)
        puts(member_text(invocation->result, "name", &invocation->arena));
    SCAN_EACH (entry, agents)
        puts(member_text(entry.value, "name", &invocation->arena));
    return true;
}

static const char *duration_text(struct json object, const char *key, struct arena *arena)
{
    return scan_get(object, key).kind ? units_describe_duration(scan_number(scan_get(object, key)), arena) : "-";
}

static bool run_ps(struct invocation *invocation)
{
    if (!invoke(invocation, "session.get"))
        return false;
    if (invocation->flags.json) {
        print_json(scan_get(invocation->result, "agents"));
        return true;
    }
    struct sheet sheet = { 0 };
    struct arena *arena = &sheet.arena;
    SHEET_ROW(&sheet, "AGENT", "STATE", "PROVIDER", "AGE", "CONNECTED", "MAIL", "OLDEST UNSEEN", "RESULT");
    SCAN_EACH (entry, scan_get(invocation->result, "agents")) {
        struct json agent = entry.value, completion = scan_get(agent, "completion");
        SHEET_ROW(&sheet, member_text(agent, "name", arena), member_text(agent, "state", arena),
                  member_text(agent, "provider", arena), duration_text(agent, "ageMs", arena),
                  scan_is_true(scan_get(agent, "connected")) ? "yes" : "no", member_text(agent, "mail", arena),
                  duration_text(agent, "oldestUnseenMs", arena),
                  completion.kind ? arena_format(arena, "%s (%s)", member_text(completion, "status", arena),
                                                 describe_reason(completion, arena))
                                  : "");
    }
    sheet_print(&sheet);
    return true;
}

bool wait_is_over(struct json result)
{
    return !scan_count(scan_get(result, "pending"));
}

int wait_exit_code(struct json result)
{
    if (!wait_is_over(result))
        return EXIT_TIMEOUT;
    SCAN_EACH (entry, scan_get(result, "completions"))
        if (!scan_string_is(scan_get(entry.value, "status"), SLICE("success")))
            return EXIT_FAILED;
    return 0;
}

static bool run_wait(struct invocation *invocation)
{
    if (invocation->operands.count)
        words_emit(invocation->operands, "names", &invocation->params);
    if (!invoke_until(invocation, "session.wait", "timeoutMs", deadline_of(invocation->flags.timeout, CLOCK_NEVER),
                      wait_is_over))
        return false;
    (invocation->flags.json ? print_json : print_completions)(invocation->result);
    invocation->exit_code = wait_exit_code(invocation->result);
    return true;
}

bool logs_pass_on(void *context, int descriptor, struct slice bytes)
{
    return descriptor_write_all(descriptor, bytes);
}

static bool take_piece(struct json piece, log_taker *take, void *context)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer bytes = { 0 };
    base64_decode(&bytes, scan_string(scan_get(piece, "data"), &arena));
    if (!bytes.size)
        buffer_format(&bytes, "\n[shoal: %s bytes of output were left out here, past the limit]\n",
                      member_text(piece, "omittedBytes", &arena));
    bool is_output = scan_string_is(scan_get(piece, "stream"), SLICE("stdout"));
    return take(context, is_output ? STDOUT_FILENO : STDERR_FILENO, buffer_slice(&bytes));
}

bool logs_read(struct invocation *invocation, const char *name, bool follows, log_taker *take, void *context)
{
    for (uint64_t offset = 0;; offset = scan_number(scan_get(invocation->result, "offset"))) {
        emit_text(&invocation->params, "name", name);
        emit_number(&invocation->params, "offset", offset);
        if (!invoke_until(invocation, "sandbox.logs", "wait", follows ? CLOCK_NEVER : 0, NULL))
            return false;
        SCAN_EACH (entry, scan_get(invocation->result, "pieces"))
            if (!take_piece(entry.value, take, context))
                return fail_errno(error_of(invocation), "cannot write the output");
        if (follows ? scan_is_true(scan_get(invocation->result, "ended")) : !has_items(invocation->result))
            return true;
    }
}

static bool print_piece(void *context, int descriptor, struct slice bytes)
{
    BUFFER_AUTO struct buffer line = { 0 };
    emit_open(&line, NULL, '{');
    emit_text(&line, "stream", descriptor == STDOUT_FILENO ? "stdout" : "stderr");
    emit_string(&line, "text", bytes);
    buffer_append_text(&line, "}\n");
    return descriptor_write_all(STDOUT_FILENO, buffer_slice(&line));
}

static bool run_logs(struct invocation *invocation)
{
    bool wants_json = invocation->flags.json && !invocation->program->speaks_json;
    return logs_read(invocation, operand(invocation, 0), invocation->flags.follow,
                     wants_json ? print_piece : logs_pass_on, NULL);
}

static bool run_kill(struct invocation *invocation)
{
    for (size_t index = 0; operand(invocation, index); index++) {
        emit_text(&invocation->params, "name", operand(invocation, index));
        if (!invoke(invocation, "sandbox.kill"))
            return false;
    }
    return print_done(invocation);
}

/* clang-format off */
const struct command agent_commands[] = {
    { "spawn", "NAME -- CMD...", "Start an agent in a sandbox", run_spawn, NEEDS_ANY_SESSION, 1, 1, spawn_options, true },
    { "ps", "", "List the session's agents", run_ps, NEEDS_SESSION, 0, 0 },
    { "wait", "[NAME...]", "Wait for agents and print how they ended; 1 if any failed", run_wait, NEEDS_SESSION,
      0, ANY_COUNT, OPTIONS(TIMEOUT_OPTION) },
    { "logs", "NAME", "Print an agent's output", run_logs, NEEDS_SESSION, 1, 1, OPTIONS(FOLLOW_OPTION) },
    { "kill", "NAME...", "Kill agents' sandboxes", run_kill, NEEDS_SESSION, 1, ANY_COUNT },
    { 0 },
};
/* clang-format on */
