/* Requests that a bound secret is added to. */
#pragma once

#include "providers/gateway/forward.h"
#include "providers/gateway/gateway.h"

/* The error never holds the value. */
bool bound_check(const struct gateway_binding *binding, struct error *error);
/* The binding that a path starts with, or NULL. `rest` is what follows its name. */
const struct gateway_binding *bound_find(const struct gateway_plan *plan, struct slice path, struct slice *rest);
/* Answers the guest's current request, and returns whether it may send another. */
bool bound_serve(const struct gateway_binding *binding, struct slice rest, struct guest *guest, CURLM *pool);
