/* The harness actor as a client of remote A2A agents. Each job is one short step; the broker decides when the next is.
 */
#pragma once

#include "common/actor.h"

extern const struct actor_method a2a_client_jobs[];
