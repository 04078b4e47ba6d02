/* E2B, and agent-next's sbx, which speaks an earlier form of its protocol. */
#pragma once

#include "providers/provider.h"

extern const struct provider e2b_provider, agent_next_provider;
