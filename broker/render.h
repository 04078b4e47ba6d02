/* How agents appear in results. */
#pragma once

#include "common/scan.h"

#include "broker/room.h"

/* Adds `reason`, and `exitCode` or `signal` where known, to an open object. */
void render_reason(const struct member *member, struct buffer *out);
void render_completion(const struct member *member, const char *key, struct buffer *out);
void render_agent(const struct room *room, const struct member *member, struct buffer *out);
/* Adds the counts of a mailbox to an open object. */
void render_mailbox(const struct room *room, const struct member *member, struct buffer *out);
/* "creating", "running", "stopped" while it sleeps, "terminated", or "error" for one that never ran or was lost. */
const char *sandbox_state(const struct member *member);
/* Adds members to an open object. */
void render_sandbox(const struct member *member, struct buffer *out);
/* The `workspace` of its plan; absent if it has none. */
struct json member_workspace(const struct member *member, struct arena *arena);
/* What a list of sessions shows of one. */
void render_session(const struct room *room, struct buffer *out);
