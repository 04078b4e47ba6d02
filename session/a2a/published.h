/*
 * Published agents and their tasks. While a task is open, a member with the task's id for a name stands for its caller,
 * so the agent needs nothing new: the task is that member's question, a message to it is progress, a question to it
 * asks for input, and the answer is the result.
 */
#pragma once

#include "common/scan.h"
#include "session/a2a/state.h"

struct a2a_request {
    struct slice agent;
    struct json message;
    struct slice new_task_id, new_context_id; /* Random, for the case that the message names none. */
    bool is_repeat;                           /* It is known to have been sent, so it must not start a task again. */
};

/* Publishes the agent, or changes its publication. Only the entry's key is read of `wanted`'s entry. */
bool publication_set(struct session *session, const struct publication *wanted, struct error *error);
/* Cancels its open tasks, and forgets them all. */
void publication_remove(struct session *session, struct slice agent);

/* The agent's task, or NULL with an error. */
struct a2a_task *a2a_task_require(const struct session *session, struct slice agent, struct slice id,
                                  struct error *error);
/* Starts a task or goes on with one. The same message again changes nothing, and gives the same task. */
struct a2a_task *a2a_task_send(struct session *session, const struct a2a_request *request, struct error *error);
bool a2a_task_cancel(struct session *session, struct a2a_task *task, struct error *error);
/* Brings every open task up to date with its mail and questions. Returns when one will next time out. */
uint64_t a2a_tasks_tend(struct session *session);
