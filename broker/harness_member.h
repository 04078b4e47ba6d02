/* `--agent planner`: a member whose driver has the harness run its turns. Its sandbox's id names its conversation. */
#pragma once

#include "broker/call.h"
#include "providers/plan.h"

/* The harness's token-prices, or NULL. */
const char *harness_default_prices(struct call *call);
/* Before a spawn: whether such a plan could reach a model. */
bool harness_check_member(struct call *call, const struct plan *plan);
/* Adds the member `member` to a job, for the calling agent. It fails for one that is no planner. */
bool harness_emit_member(struct call *call, struct buffer *job);
/* Interrupts the run of an agent that has ended, if it has one. */
void harness_stop_member(struct room *room, const struct member *member);
/* Deletes the conversation of a sandbox that is being removed, if it has one. */
void harness_forget_member(struct room *room, struct slice sandbox_id);
