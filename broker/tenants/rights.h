/*
 * What a tenant may ask for. Its names cannot reach another's, so this is only about the ways to the operator's
 * machine, network, money and secrets. Whatever is not listed here is refused. The operator may do everything.
 */
#pragma once

#include "broker/call.h"
#include "broker/tenants/terms.h"
#include "providers/provider.h"

/* For every call of a tenant's. */
bool rights_check_call(struct call *call);
/* For every sandbox that is about to start, with its plan complete. */
bool rights_check_sandbox(struct call *call, const struct provider *provider, const struct plan *plan);
/* For what a caller does without, rather than being refused. */
bool rights_include(const struct call *call, enum grant grant);
