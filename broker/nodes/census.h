/* How many sandboxes each machine has. Each broker counts those of its own sessions, and tells the others. */
#pragma once

#include "broker/nodes/nodes.h"

/* Sets every machine's own_count. It visits every session. */
void census_count(struct nodes *nodes);
/* Of all brokers' sessions. */
uint64_t census_used(const struct nodes *nodes, const struct machine *machine);

/* Tells the other brokers of this one, its nodes and its counts: now, and when that is due. */
void census_report(struct nodes *nodes);
void census_tend(struct nodes *nodes);
void census_take_report(struct nodes *nodes, struct json report);
