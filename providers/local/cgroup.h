/* Limits on CPU, memory and processes, through cgroups of version 2 or 1: whichever has the controller. */
#pragma once

#include "providers/launch.h"

/* Makes the attempt's cgroups, and has the monitor put the wrapper in them. STATUS_UNSUPPORTED if a limit cannot hold.
 */
bool cgroups_make(struct launch *launch, struct error *error);
bool cgroups_ran_out_of_memory(const struct sandbox *sandbox);
bool cgroups_remove(const struct sandbox *sandbox, struct error *error);
