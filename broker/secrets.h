/* A sandbox's sealed plan, and keeping the secrets in it out of whatever the broker stores. */
#pragma once

#include "broker/call.h"
#include "providers/plan.h"

/* In the call's arena. */
struct slice plan_seal(struct call *call, const struct plan *plan);
/* For a member that has a sandbox. */
bool plan_unseal(struct call *call, const struct member *member, struct plan *plan);
/* Takes the member's secrets out of the call's arguments. */
bool secrets_redact(struct call *call, const struct member *member);
