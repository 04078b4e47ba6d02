#include "common/tenant.h"

bool tenant_read(struct slice name, struct tenant *tenant, struct error *error)
{
    struct tenant read = OPERATOR;
    *tenant = OPERATOR;
    if (!name.data || slice_is(name, OPERATOR_NAME))
        return true;
    slice_put(read.name, slice_head(name, TENANT_NAME_MAX));
    if (!name.size || read.name[0] == '-' || strspn(read.name, "abcdefghijklmnopqrstuvwxyz0123456789-") != name.size)
        return fail(error, STATUS_INVALID_PARAMS,
                    "a tenant's name is 1 to %d lower-case letters, digits and dashes, and starts with no dash",
                    TENANT_NAME_MAX);
    *tenant = read;
    return true;
}
