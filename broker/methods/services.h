/* The broker's part in services: who may use one, and sealing them into a spawn. The provider actor does the rest. */
#pragma once

#include "broker/call.h"
#include "providers/plan.h"

extern const struct method service_methods[];

/* The names of those that it was spawned with, as an array; absent if there are none. */
struct json member_services(const struct member *member, struct arena *arena);
/* Before a spawn changes anything. If it leaves the call waiting, the handler returns true and is run again. */
bool spawn_look_up_services(struct call *call);
/* After that, for each agent of the spawn. A sub-agent chooses among its parent's. */
bool spawn_bind_services(struct call *call, struct json wishes, struct plan *plan);
