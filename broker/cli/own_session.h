/* A session that lasts as long as one command, on a broker of its own if none is up. */
#pragma once

#include "agent-client/commands/command.h"

struct own_session {
    pid_t broker; /* 0 if it was up already. */
    int signals;
    bool is_open;
};

/* From here on, Ctrl-C interrupts a call instead of ending the program. */
bool own_session_open(struct own_session *own, struct invocation *invocation, const char *id);
/* The same for a command that needs no session. */
bool own_broker_open(struct own_session *own, struct invocation *invocation);
/* That, the work, and own_session_leave. */
bool own_broker_run(struct invocation *invocation, bool (*work)(struct invocation *invocation));
/* Ends whatever still runs. A further Ctrl-C gives up on that too. */
bool own_session_close(struct own_session *own, struct invocation *invocation);
/* Waits for a broker that it started to stop, unless somebody else is using that by now. Keeps the error. */
void own_session_leave(struct own_session *own, struct invocation *invocation);
