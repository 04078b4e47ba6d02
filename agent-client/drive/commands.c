#include "agent-client/commands/command.h"

const struct command drive_commands[] = { { 0 } };
