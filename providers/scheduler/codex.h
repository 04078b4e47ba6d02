/* The commands of the two Codex kinds. Neither writes a prompt or a goal into the workspace. */
#pragma once

#include "providers/scheduler/task.h"

/* Shell code that takes the first argument as $file. A task starts in its workspace, wherever a provider has that. */
#define TAKE_FILE "file=$1; shift; case $file in /workspace/*) file=$PWD${file#/workspace};; esac\n"

void codex_exec(const struct task *task, const char *run_id, struct words *out, struct arena *arena);
/* It ends when Codex has achieved the goal, with 0, or has stopped pursuing it, and prints Codex's screen. */
void codex_goal(const struct task *task, const char *run_id, struct words *out, struct arena *arena);
