/* Deciding where each of a guest's requests goes. */
#pragma once

#include "providers/gateway/gateway.h"
#include "providers/gateway/guest.h"
#include "providers/gateway/refusals.h"

/* Serves requests until the connection has to be closed. It blocks. */
void route_requests(const struct gateway_plan *plan, struct refusals *refusals, struct guest *guest);
