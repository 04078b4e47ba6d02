#include "agent-client/commands/command.h"

const struct command mcp_commands[] = { { 0 } };
