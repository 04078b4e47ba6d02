/* The `tools` mapping of the harness's settings. docs/tools.md has the keys. */
#pragma once

#include "session/harness/supervisor/policy.h"
#include "session/harness/tools/capsule.h"
#include "session/harness/tools/mcp.h"
#include "session/harness/tools/python.h"

struct tool_configuration {
    struct policy policy;
    struct json agents;
    struct items servers; /* Of struct mcp_settings. */
    struct python_settings python;
    struct capsule_settings code;
};

/* The configuration borrows from the JSON and the arena. */
bool configuration_read(struct json section, struct tool_configuration *configuration, struct arena *arena,
                        struct error *error);
/* The common policy, under the agent's own entry, or else the first whose pattern fits its name. */
struct policy configuration_policy(const struct tool_configuration *configuration, const char *agent,
                                   struct arena *arena);
