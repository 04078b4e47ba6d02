/*
 * Results as short text for a model. Whatever an agent wrote or named appears as JSON on one line, so it can neither
 * end its own entry nor start one under another name.
 */
#pragma once

#include "agent-client/mcp/tool_call.h"

/* Adds to the call's text. A key in braces stands for that member of the object. */
void word_template(struct tool_call *call, const char *template, struct json object);

/* For `render` in a step. */
bool word_sent(struct tool_call *call, struct json result);
bool word_team(struct tool_call *call, struct json result);
bool word_mail(struct tool_call *call, struct json result);
bool word_answer(struct tool_call *call, struct json result);
bool word_value(struct tool_call *call, struct json result);
bool word_task(struct tool_call *call, struct json result);
bool word_queues(struct tool_call *call, struct json result);
