/* One piece of work for a sandbox: what each kind needs, what it runs, and how to tell that it can. No I/O. */
#pragma once

#include "common/options.h"

enum {
    TASK_TEXT_MAX = 100 * 1024, /* A command line, a prompt or a goal. Linux takes no argument over 128 KiB. */
};

/* What was not given is zero. */
struct task {
    const char *kind; /* If NULL, task_check works it out from the other members. */
    const char *line; /* A command is a line for the shell, or words. */
    struct words words;
    const char *path, *python;
    const char *prompt, *prompt_path, *goal, *goal_path, *codex, *session_name;
    struct number bypasses_approvals;
    struct words arguments; /* For the script, or for Codex. */

    const char *image;
    struct json config; /* Parameters of a spawn. */
    struct words required;
    const char *mount_mode, *workspace_path, *sandbox_path;
};

struct probe {
    const char *name;
    struct words command;
    bool is_optional;
};

/* The others take only a task that has passed this. */
bool task_check(struct task *task, struct error *error);
/* The capabilities that its kind needs of an image, which no provider knows of by itself. */
struct words task_runtime_needs(const struct task *task, struct arena *arena);
/* Every capability that it needs. */
struct words task_needs(const struct task *task, struct arena *arena);
/* Parameters of a spawn that its kind wants, unless anything else says otherwise. */
struct json task_default_config(const struct task *task);
/* Where its script, prompt or goal is in the sandbox; NULL if it has no such file. */
const char *task_file(const struct task *task, struct arena *arena);
/* The tmux session of a goal; NULL for any other kind. */
const char *task_session_name(const struct task *task, const char *run_id, struct arena *arena);
/* The user's text is always in words of its own, and never in a script, but for the line of a command. */
struct words task_command(const struct task *task, const char *run_id, struct arena *arena);
/* Appends a struct probe for each program that it uses. */
void task_probes(const struct task *task, struct buffer *probes, struct arena *arena);
