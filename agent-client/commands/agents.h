/* What starting and watching agents has in common, between `spawn`, `logs` and `shoal run`. */
#pragma once

#include "agent-client/commands/command.h"

extern const struct option_row spawn_options[];

/* Adds the members of session.spawn's parameters to an open object. Relative mounts start at `base`, or here if NULL.
 */
bool spawn_emit(const char *name, struct words command, const struct flags *flags, const char *base, struct buffer *out,
                struct error *error);
bool spawn_emit_mount(const char *text, const char *base, struct buffer *out, struct error *error);

typedef bool log_taker(void *context, int descriptor, struct slice bytes);

/* Gives each piece of an agent's output to `take`; with `follows`, until its sandbox has ended. It fails with errno. */
bool logs_read(struct invocation *invocation, const char *name, bool follows, log_taker *take, void *context);
/* Passes the bytes on unchanged. */
log_taker logs_pass_on;

/* Of a result of session.wait. */
bool wait_is_over(struct json result);
int wait_exit_code(struct json result);
