/* `shoal-agent work QUEUE -- CMD`: makes any program a worker. */
#pragma once

#include "agent-client/commands/command.h"

bool run_work(struct invocation *invocation);
