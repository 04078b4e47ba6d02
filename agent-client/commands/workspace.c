#include "agent-client/commands/command.h"

const struct command workspace_commands[] = { { 0 } };
