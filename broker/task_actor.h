/* Runs the tasks of the tool sandbox.python, with the code of `shoal task run`, each in a session that it then closes.
 */
#pragma once

#include "broker/document.h"
#include "common/actor.h"

#define TASK_ACTOR "task"

extern const struct actor_kind task_actor;

/* Checks the parts of `python`, in the configuration's `tools`, that are those of a task file. */
bool task_check_settings(const struct document *document, const struct node *tools, struct error *error);
