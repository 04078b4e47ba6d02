/* A file of tasks, one JSON value a line, checked whole before any of it is added. */
#pragma once

#include "agent-client/commands/command.h"

struct task_list {
    const char *source;
    struct buffer lines; /* Of struct task_line, in an order in which each comes after those it waits for. */
    struct arena arena;
};

/*
 * In an object, `key` names the task, `after` lists the keys it waits for, and `maxAttempts` limits its tries. The
 * payload is the whole line, or `payload` if the object has nothing else. With `is_raw`, every line is just a payload.
 */
bool task_list_parse(struct task_list *list, const char *source, struct slice text, bool is_raw, struct error *error);
bool task_list_load(struct task_list *list, const char *path, bool is_raw, struct error *error);
size_t task_list_count(const struct task_list *list);
bool task_list_push(struct invocation *invocation, const struct task_list *list, const char *queue);
void task_list_fini(struct task_list *list);
