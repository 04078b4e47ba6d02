/* service, and the `ws` commands that are about one. */
#pragma once

#include "agent-client/commands/command.h"

extern const struct command service_commands[];
