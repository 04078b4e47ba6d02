/* Workspaces, with the API key's rights. Whoever calls these has checked the agent's. */
#pragma once

#include "common/actor.h"

/* `members` are those of the parameters besides `workspace`, without braces. */
bool workspace_ask(struct actor_job *job, const char *workspace, const char *method, struct slice members,
                   struct json *result);
/* Up to 4 MiB. */
bool workspace_read_whole(struct actor_job *job, const char *workspace, const char *path, struct buffer *out);
/* `method` is workspace.write or workspace.append. */
bool workspace_put(struct actor_job *job, const char *workspace, const char *method, const char *path,
                   struct slice bytes, struct json *entry);
/* Actors attach in any order. */
bool workspace_await_actor(struct actor_job *job);
