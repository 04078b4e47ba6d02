/* spawn, ps, wait, logs and kill. */
#include "agent-client/commands/agents.h"

#include <unistd.h>

#include "agent-client/commands/print.h"
#include "agent-client/commands/spawning.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/units.h"

bool check_command_given(struct invocation *invocation)
{
    return invocation->command_words.count || invocation->flags.agent.adapter ||
           fail(error_of(invocation), STATUS_INVALID_PARAMS, "give the command to run after --, or an --agent");
}

bool print_spawned(struct invocation *invocation)
{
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

static bool run_spawn(struct invocation *invocation)
{
    const struct program *program = invocation->program;
    return check_command_given(invocation) && (!program->prepare_spawn || program->prepare_spawn(invocation)) &&
           spawn_emit(operand(invocation, 0), invocation->command_words, &invocation->flags, NULL, &invocation->params,
                      error_of(invocation)) &&
           spawn_invoke(invocation, "session.spawn") && print_spawned(invocation);
}

static const char *duration_text(struct json object, const char *key, struct arena *arena)
{
    return scan_get(object, key).kind ? units_describe_duration(scan_number(scan_get(object, key)), arena) : "-";
}

static const char *describe_usage(struct json usage, struct arena *arena)
{
    const char *cost = member_text(usage, "cost", arena);
    return usage.kind ? arena_format(arena, "%s%s%s", member_text(usage, "turns", arena), *cost ? ", $" : "", cost)
                      : "-";
}

void print_agents(struct json agents)
{
    struct sheet sheet = { 0 };
    struct arena *arena = &sheet.arena;
    SHEET_ROW(&sheet, "AGENT", "STATE", "PROVIDER", "AGE", "CONNECTED", "MAIL", "OLDEST UNSEEN", "TURNS", "RESULT");
    SCAN_EACH (entry, agents) {
        struct json agent = entry.value, completion = scan_get(agent, "completion");
        const char *state = member_text(agent, "state", arena);
        SHEET_ROW(&sheet, member_text(agent, "name", arena),
                  strcmp(state, "waiting") == 0 ? "waiting on a person" : state, member_text(agent, "provider", arena),
                  duration_text(agent, "ageMs", arena), scan_is_true(scan_get(agent, "connected")) ? "yes" : "no",
                  member_text(agent, "mail", arena), duration_text(agent, "oldestUnseenMs", arena),
                  describe_usage(scan_get(agent, "usage"), arena),
                  completion.kind ? arena_format(arena, "%s (%s)", member_text(completion, "status", arena),
                                                 describe_reason(completion, arena))
                                  : "");
    }
    sheet_print(&sheet);
}

static bool run_ps(struct invocation *invocation)
{
    if (!invoke(invocation, "session.get"))
        return false;
    (invocation->flags.json ? print_json : print_agents)(scan_get(invocation->result, "agents"));
    return true;
}

bool wait_is_over(struct json result)
{
    return !scan_count(scan_get(result, "pending")) || scan_get(result, "idle").kind;
}

int wait_exit_code(struct json result)
{
    if (!wait_is_over(result))
        return EXIT_TIMEOUT;
    if (scan_get(result, "idle").kind)
        return EXIT_FAILED;
    SCAN_EACH (entry, scan_get(result, "completions"))
        if (!scan_string_is(scan_get(entry.value, "status"), SLICE("success")))
            return EXIT_FAILED;
    return 0;
}

static bool run_wait(struct invocation *invocation)
{
    if (invocation->operands.count)
        words_emit(invocation->operands, "names", &invocation->params);
    emit_boolean(&invocation->params, "untilIdle", true);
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

bool pieces_take(struct json pieces, log_taker *take, void *context)
{
    SCAN_EACH (entry, pieces)
        if (!take_piece(entry.value, take, context))
            return false;
    return true;
}

bool logs_read(struct invocation *invocation, const char *name, bool follows, log_taker *take, void *context)
{
    for (uint64_t offset = 0;; offset = scan_number(scan_get(invocation->result, "offset"))) {
        emit_text(&invocation->params, "name", name);
        emit_number(&invocation->params, "offset", offset);
        if (!invoke_until(invocation, "sandbox.logs", "wait", follows ? CLOCK_NEVER : 0, NULL))
            return false;
        if (!pieces_take(scan_get(invocation->result, "pieces"), take, context))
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
    { "logs", "NAME", "Print an agent's output", run_logs, NEEDS_SANDBOX, 1, 1, OPTIONS(FOLLOW_OPTION) },
    { "kill", "NAME...", "Kill agents' sandboxes", run_kill, NEEDS_SANDBOX, 1, ANY_COUNT },
    { 0 },
};
/* clang-format on */
