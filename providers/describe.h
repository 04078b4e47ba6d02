/* Telling the broker what this node has, so that spawns can be sent where it is. */
#pragma once

#include "common/actor.h"

/* Its volumes and snapshots. */
bool describe_stock(struct actor_job *job);
/* Those, what an attached node states of itself, and, if the sweep's parameters ask, whether it sees the content. */
bool describe_node(struct actor_job *job);
