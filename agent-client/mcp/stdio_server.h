/* MCP on standard input and output, one message a line. */
#pragma once

#include "agent-client/commands/command.h"

/* Serves until the input ends. */
bool run_mcp(struct invocation *invocation);
