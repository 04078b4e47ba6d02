/* The part of the method table that is about sandboxes. */
#include "broker/methods/rows.h"

/* clang-format off */
const struct method sandbox_methods[] = {
    ROW("transfer.write", handle_provider_job, WORKER, METHOD_GLOBAL),
    ROW("transfer.read", handle_provider_job, WORKER, METHOD_GLOBAL),
    ROW("transfer.remove", handle_provider_job, WORKER, METHOD_GLOBAL),
    { 0 },
};
/* clang-format on */
