/* From the spawn flags to the parameters of a method that starts sandboxes. */
#pragma once

#include "agent-client/commands/command.h"

/* Ends with a row that has no name. */
extern const struct option_row spawn_options[];

/* Adds the members to an open object. `name` may be NULL. Relative paths start at `base`, or here if that is NULL. */
bool spawn_emit(const char *name, struct words command, const struct flags *flags, const char *base, struct buffer *out,
                struct error *error);
/* Calls the method, and meanwhile shows the progress of any pull on standard error. */
bool spawn_invoke(struct invocation *invocation, const char *method);
/* The real path, with ~ understood; NULL, with errno set, if there is no such file. */
const char *spawn_resolve_path(struct slice given, const char *base, struct arena *arena);

/* spawning_agent.c: a part of spawn_emit, and a part of that which session.limit takes too. */
bool spawn_emit_agent(const struct flags *flags, const char *base, struct buffer *out, struct error *error);
void emit_turn_limits(const struct agent_flags *flags, struct buffer *out);
