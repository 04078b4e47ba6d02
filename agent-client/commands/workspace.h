/* What the files of the `ws` commands share. The first operand of each is the workspace. */
#pragma once

#include "agent-client/commands/print.h"

/* clang-format off */
#define WS_AT(member) FLAG_AT(workspace.member)
#define WS_REF_OPTION { "ref", "REF", OPTION_TEXT, WS_AT(ref), "a checkpoint, branch:NAME or imported, in place of the current files" }
#define WS_PATH_OPTION { "path", "PATH", OPTION_TEXT, WS_AT(path), "only this part of the workspace" }
#define WS_WAIT_OPTION { "wait", "TIME", OPTION_DURATION, FLAG_AT(wait), "wait this long for others' locks" }
/* clang-format on */

/* Starts the parameters with the workspace and whichever of the common options were given. */
void ws_begin(struct invocation *invocation);
/* Adds nothing for NULL. */
void ws_add_bytes(struct invocation *invocation, const char *key, const char *bytes);
/* ws_begin, and the second operand as the path. */
void ws_begin_at(struct invocation *invocation);
/* A member's bytes. */
const char *ws_bytes(struct json object, const char *key, struct arena *arena);
/* Calls the method, and prints its result as JSON if that is wanted, else the member `key`, else "OK". */
bool ws_call(struct invocation *invocation, const char *method, const char *key);
/* Moves content through a transfer, keeping what the parameters hold so far. */
bool ws_add_upload(struct invocation *invocation, int descriptor);

bool run_ws_ls(struct invocation *invocation);
bool run_ws_search(struct invocation *invocation);
bool run_ws_query(struct invocation *invocation);
bool run_ws_diff(struct invocation *invocation);
bool run_ws_log(struct invocation *invocation);
bool run_ws_watch(struct invocation *invocation);
bool run_ws_publish(struct invocation *invocation);
bool run_ws_pull(struct invocation *invocation);
