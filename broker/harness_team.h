/* The harness's jobs that need the team's tools, which are MCP's and so out of its own reach. */
#pragma once

#include "common/actor.h"

extern const struct actor_method harness_team_jobs[];
