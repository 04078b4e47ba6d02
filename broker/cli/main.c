#include "broker/cli/a2a_commands.h"
#include "broker/cli/cli.h"
#include "broker/cli/harness_commands.h"
#include "broker/cli/key_commands.h"
#include "broker/cli/node_commands.h"
#include "broker/cli/projects.h"
#include "broker/cli/service_commands.h"
#include "providers/gateway/gateway.h"
#include "providers/hosted/hosted.h"

/* clang-format off */
static const struct program program = {
    .name = "shoal",
    .summary = "Run teams of sandboxed agents through a durable message broker.",
    .epilogue = "Each command has --help. Without --session or SHOAL_SESSION, the one open session is used.\n"
                "Exit codes: 0, 1 for failure, 2 for misuse, 124 for a timeout.",
    .tables = (const struct command *const[]){ run_commands, task_commands, broker_commands, backup_commands, node_commands,
                                               top_commands, agent_commands, mail_commands,
                                               context_commands, queue_commands, log_commands, session_commands, invite_commands,
                                               sandbox_commands, skill_commands, service_commands, tool_commands,
                                               chat_commands, memory_commands, benchmark_commands,
                                               a2a_commands, key_commands, workspace_commands, workspace_host_commands, NULL },
    .common_options = OPTIONS(
        { "session", "ID", OPTION_TEXT, FLAG_AT(session), "the session (SHOAL_SESSION)", 's' },
        { "as", "NAME", OPTION_TEXT, FLAG_AT(as), "act as this agent, not as the orchestrator" },
        { "url", "URL", OPTION_TEXT, FLAG_AT(url), "the broker (SHOAL_URL), with the key in SHOAL_API_KEY" },
        { "data-dir", "DIR", OPTION_TEXT, FLAG_AT(data_dir), "the local broker's data directory (SHOAL_DATA_DIR)" },
        { "json", NULL, OPTION_FLAG, FLAG_AT(json), "print data as JSON" }),
    .connect = cli_connect,
    .prepare_spawn = project_prepare,
    .misuse_code = EXIT_MISUSE,
};
/* clang-format on */

int main(int count, const char **words)
{
    memory_abort_when_exhausted();
    if (count == 2 && strcmp(words[1], "gateway") == 0)
        return gateway_main();
    if (count > 1 && strcmp(words[1], "bridge") == 0)
        return bridge_main((struct words){ words + 2, (size_t)count - 2 });
    return program_run(&program, (struct words){ words + 1, (size_t)count - 1 });
}
