/* The owner's end of a strand: a peer like any other, whose door is a trunk. */
#pragma once

#include "broker/cluster/trunks.h"

void envoy_admit(struct trunk *trunk, uint64_t id, enum parcel opening, struct slice payload);
