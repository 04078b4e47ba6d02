/* What starting and watching agents has in common, between `spawn`, `logs` and `shoal run`. */
#pragma once

#include "agent-client/commands/command.h"

bool check_command_given(struct invocation *invocation);
/* The names that a spawn's result has. Returns true. */
bool print_spawned(struct invocation *invocation);

typedef bool log_taker(void *context, int descriptor, struct slice bytes);

/* Gives each piece of an agent's output to `take`; with `follows`, until its sandbox has ended. It fails with errno. */
bool logs_read(struct invocation *invocation, const char *name, bool follows, log_taker *take, void *context);
bool pieces_take(struct json pieces, log_taker *take, void *context);
/* Passes the bytes on unchanged. */
log_taker logs_pass_on;

/* Of a result of session.wait. */
bool wait_is_over(struct json result);
int wait_exit_code(struct json result);
/* The table of `ps`, from the agents of session.get. */
void print_agents(struct json agents);
