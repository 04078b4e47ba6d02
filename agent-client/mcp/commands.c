#include "agent-client/mcp/stdio_server.h"

/* clang-format off */
const struct command mcp_commands[] = {
    { "mcp", "", "Serve the team's tools to a model, over MCP on standard input and output", run_mcp, NEEDS_SESSION, 0, 0,
      OPTIONS({ "lease", "TIME", OPTION_DURATION, FLAG_AT(lease), "how long a claimed task outlives this server (30s)" }) },
    { 0 },
};
/* clang-format on */
