/* Which machine a new sandbox goes to. */
#pragma once

#include "broker/nodes/nodes.h"
#include "providers/provider.h"
#include "providers/shelf.h"

/*
 * Sets `home`, and counts the sandbox there; or says what stands against each machine. `wanted` is a node's name or id,
 * or absent. The first of a call's sandboxes has the machines counted afresh.
 */
bool placement_choose(struct call *call, const struct provider *provider, const struct plan *plan, struct slice wanted,
                      bool is_first, uint64_t *home);

/* By its name or id; one that is up, if there is. */
struct machine *placement_find(struct call *call, struct slice wanted);
/* The machine that has the caller's volume or snapshot, and this broker's own rather than another; or NULL. */
struct machine *placement_find_holder(struct call *call, enum shelf shelf, const char *name);
/* Whether it sees the files that this broker has as transfers, workspaces and skills. */
bool machine_shares_content(const struct nodes *nodes, const struct machine *machine);
