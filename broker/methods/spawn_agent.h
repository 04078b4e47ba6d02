/* The part of a spawn that names an adapter. It becomes a plan whose command is the driver. */
#pragma once

#include "broker/call.h"
#include "providers/plan.h"

bool spawn_agent_has_field(struct json key);
/* For a plan that has been read and, if it is a sub-agent's, confined. Does nothing for a spawn without an adapter. */
bool spawn_agent_prepare(struct call *call, struct json params, struct plan *plan, struct spawn *spawn);
/* Adds what may be shown of it to an open object. */
void spawn_agent_describe(const struct plan *plan, struct buffer *out);
