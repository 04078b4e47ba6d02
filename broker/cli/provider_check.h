/* `shoal provider check`: a conformance suite that a user runs against their own account. */
#pragma once

#include "agent-client/commands/command.h"

bool run_provider_check(struct invocation *invocation);
