/* shoal-agent: what an agent uses to reach its team. It is also the monitor and the supervisor of a sandbox. */
#include "agent-client/commands/print.h"
#include "agent-client/commands/work.h"
#include "agent-client/remote/remote.h"
#include "agent-client/sandbox/channel.h"
#include "agent-client/sandbox/sidecar.h"

static bool connect_as_agent(struct invocation *invocation)
{
    struct client_options options = { .patience_ms = invocation->flags.patience.value };
    return client_options_complete(&options, &invocation->arena, error_of(invocation)) &&
           client_init(&invocation->client, &options) && client_connect(&invocation->client);
}

static bool run_complete(struct invocation *invocation)
{
    emit_text(&invocation->params, "status", invocation->flags.status);
    emit_text(&invocation->params, "summary", invocation->flags.summary);
    return invoke(invocation, "sandbox.complete") && print_done(invocation);
}

/* clang-format off */
static const struct command own_commands[] = {
    { "complete", "", "Report your result; the first report stands", run_complete, NEEDS_SESSION, 0, 0,
      OPTIONS({ "status", "STATUS", OPTION_TEXT, FLAG_AT(status), "success (the default), failure or cancelled" },
              { "summary", "TEXT", OPTION_TEXT, FLAG_AT(summary), "what was done" }) },
    { "work", "QUEUE -- CMD...", "Run CMD for each task: the task is its input, its output the result", run_work,
      NEEDS_SESSION, 1, 1,
      OPTIONS({ "lease", "TIME", OPTION_DURATION, FLAG_AT(lease), "how long a silent worker keeps a task (30s)" },
              FOLLOW_OPTION), true },
    { 0 },
};

static const struct program program = {
    .name = "shoal-agent",
    .summary = "Talk to your team through a Shoal broker.",
    .epilogue = "Each command has --help. It reads SHOAL_URL, SHOAL_SESSION, SHOAL_AGENT and SHOAL_TOKEN, or else\n"
                "their SANDBANK_* twins. spawn, logs and kill need the spawn grant.",
    .tables = (const struct command *const[]){ mail_commands, context_commands, own_commands, queue_commands,
                                               log_commands, agent_commands, workspace_commands, mcp_commands, drive_commands, NULL },
    .common_options = OPTIONS(
        { "patience", "TIME", OPTION_DURATION, FLAG_AT(patience), "keep trying this long if the broker is away (10m in a sandbox, else 30s)" },
        { "json", NULL, OPTION_FLAG, FLAG_AT(json), "print data as JSON, which is the default" }),
    .connect = connect_as_agent,
    .misuse_code = EXIT_FAILED,
    .speaks_json = true,
};
/* clang-format on */

int main(int count, const char **words)
{
    memory_abort_when_exhausted();
    if (count > 1 && strcmp(words[1], "monitor") == 0)
        return monitor_main((struct words){ words + 2, (size_t)count - 2 });
    if (count > 1 && strcmp(words[1], "supervise") == 0)
        return supervisor_main((struct words){ words + 2, (size_t)count - 2 });
    if (count > 1 && strcmp(words[1], "sidecar") == 0)
        return sidecar_main((struct words){ words + 2, (size_t)count - 2 });
    if (remote_main && count > 1 && strcmp(words[1], "remote") == 0)
        return remote_main((struct words){ words + 2, (size_t)count - 2 });
    return program_run(&program, (struct words){ words + 1, (size_t)count - 1 });
}
