/* Whose something is. Every session, job and caller has a tenant, and a name means something only within one. */
#pragma once

#include "common/error.h"

#define OPERATOR_NAME "default"
#define OPERATOR ((struct tenant){ "" })
#define TENANTS_DIRECTORY "tenants" /* In the data directory. */

enum {
    TENANT_NAME_MAX = 31,
};

struct tenant {
    char name[TENANT_NAME_MAX + 1]; /* Empty for the operator. */
};

/* Refuses a name that could not be part of a path, a token or a Redis key. An absent one is the operator's. */
bool tenant_read(struct slice name, struct tenant *tenant, struct error *error);

static inline bool tenant_is_operator(const struct tenant *tenant)
{
    return !tenant->name[0];
}

static inline bool tenant_is(const struct tenant *tenant, const struct tenant *other)
{
    return strcmp(tenant->name, other->name) == 0;
}
