/* What the files of the `shoal` command share. */
#pragma once

#include "agent-client/commands/print.h"

#define RUN_SESSION_PREFIX "run-"

extern const struct command broker_commands[], backup_commands[], run_commands[], session_commands[], invite_commands[],
    sandbox_commands[], skill_commands[], workspace_host_commands[], task_commands[], tool_commands[], top_commands[];

const char *cli_data_directory(struct invocation *invocation);
/* The URL that the user gave; NULL means the broker of the data directory. */
const char *cli_given_url(const struct invocation *invocation);
/* The scheme, host and port by which the broker was reached; NULL for a unix socket. */
const char *cli_origin(struct invocation *invocation);
/* Connects with the API key, in place of any earlier connection. `session` may be NULL. */
bool cli_open(struct invocation *invocation, const char *session);
/* The program's `connect`: also chooses the session if the command needs one and none was named. */
bool cli_connect(struct invocation *invocation);
/* Connects to the session of the sandbox with that name, or to none if it is a standalone one or there is none. */
bool cli_open_sandbox(struct invocation *invocation, const char *name);
/* Every session, as one JSON array. */
bool cli_list_sessions(struct invocation *invocation, struct json *sessions);
/* Closes the session that the client is in, and waits for its sandboxes to end. */
bool cli_close_session(struct invocation *invocation);
/* Starts `shoal serve` with these options, detached, and connects once it serves. Gives its process id. */
bool cli_start_broker(struct invocation *invocation, struct words options, pid_t *process);

extern const struct option_row exec_options[];

bool run_doctor(struct invocation *invocation);
bool run_exec(struct invocation *invocation);
bool run_attach(struct invocation *invocation);
bool run_copy(struct invocation *invocation);
/* Writes the files of an agent's --collect below a directory. Fails for a missing one, after writing the rest. */
bool cli_collect(struct invocation *invocation, const char *name, const char *directory);
bool run_collect_files(struct invocation *invocation);
