/* actor and node. */
#pragma once

#include "agent-client/commands/command.h"

extern const struct command node_commands[];
