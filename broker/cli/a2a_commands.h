/* shoal a2a, and the part of it that a team file shares. */
#pragma once

#include "agent-client/commands/command.h"

extern const struct command a2a_commands[];

struct remote_agent {
    const char *name, *url;
    const char *secret; /* The name of the variable that holds its token, or NULL. */
    struct number timeout;
};

bool cli_add_remote(struct invocation *invocation, const struct remote_agent *remote);
/* Says where, but not the token: a run's output is often kept. */
bool cli_publish_agent(struct invocation *invocation, const char *name, const char *description);
