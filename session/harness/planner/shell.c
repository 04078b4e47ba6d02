/* execute_shell_command. */
#include <ctype.h>
#include <strings.h>

#include "common/emit.h"
#include "common/units.h"
#include "session/harness/planner/sandbox.h"

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

/* A filter on text that keeps a model from trying. The sandbox is the boundary. */
static bool mentions_sudo(const char *command)
{
    for (const char *at = command; (at = strcasestr(at, "sudo")); at++)
        if ((at == command || !is_in_word(at[-1])) && !is_in_word(at[strlen("sudo")]))
            return true;
    return false;
}

static void add_part(struct buffer *text, const char *heading, struct slice part)
{
    while (part.size && isspace((unsigned char)part.data[part.size - 1]))
        part.size--;
    while (part.size && part.data[0] == '\n')
        part = slice_after(part, 1);
    if (part.size)
        buffer_format(text, "%s%s", text->size ? "\n" : "", heading);
    buffer_append(text, part);
}

static const char *describe_ending(const struct planner *planner, struct json ending, struct arena *arena)
{
    uint64_t code = scan_number(scan_get(ending, "exitCode")), signal = scan_number(scan_get(ending, "signal"));
    if (scan_is_true(scan_get(ending, "timedOut")))
        return arena_format(arena, "[killed after %s]",
                            units_describe_duration(planner->settings.shell_timeout.value, arena));
    return signal ? arena_format(arena, "[killed by signal %u]", (unsigned)signal)
           : code ? arena_format(arena, "[exit code %u]", (unsigned)code)
                  : "";
}

static bool run_shell(struct tool_use *use)
{
    struct planner *planner = planner_of(use);
    struct actor_job *job = use->job;
    struct slice command = scan_string(scan_get(use->input, "command"), &job->arena);
    const char *line = arena_text(&job->arena, command);
    OUTCOME_AUTO struct command_outcome outcome = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    if (strlen(line) != command.size)
        return fail(&job->error, STATUS_INVALID_PARAMS, "a command cannot hold a NUL");
    if (mentions_sudo(line))
        return fail(&job->error, STATUS_FORBIDDEN, "不允许使用sudo权限");
    /* An image may have no bash. */
    if (!planner_run_command(planner, job, (const char *[]){ "/bin/bash", "-c", line, NULL }, &outcome) &&
        (job->error.status != STATUS_NOT_FOUND ||
         !planner_run_command(planner, job, (const char *[]){ "/bin/sh", "-c", line, NULL }, &outcome)))
        return false;
    add_part(&text, "", buffer_slice(&outcome.output));
    add_part(&text, "[standard error]\n", buffer_slice(&outcome.errors));
    add_part(&text, "", slice_of(describe_ending(planner, outcome.ending, &job->arena)));
    planner_merge_sandbox(planner, job, &text);
    emit_string(use->output, NULL, buffer_slice(&text));
    return true;
}

bool planner_add_shell(struct planner *planner)
{
    const struct tool tool = {
        "execute_shell_command",
        "Run a command in a new bash in your sandbox, which starts among your files, with no input. sudo is refused. "
        "Of a long output you get the start and the end.",
        "{\"type\":\"object\",\"properties\":{\"command\":{\"type\":\"string\"}},\"required\":[\"command\"]}",
        .run = run_shell,
        .context = planner,
    };
    return toolbox_add(planner->toolbox, &tool, &planner->job.error);
}
