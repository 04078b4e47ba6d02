/* The part of the method table that is about the harness. Its jobs read the parameters. */
#include "broker/harness.h"

#include "broker/methods/rows.h"

/* clang-format off */
const struct method harness_methods[] = {
    ROW("harness.describe", handle_harness_job, KEY, METHOD_GLOBAL),
    { 0 },
};
/* clang-format on */
