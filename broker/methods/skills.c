/* The part of the method table that is about skills. Their jobs read the parameters. */
#include "broker/methods/rows.h"

/* clang-format off */
const struct method skill_methods[] = {
    ROW("skill.add", handle_provider_job, KEY, METHOD_GLOBAL | WRITES),
    ROW("skill.list", handle_provider_job, KEY, METHOD_GLOBAL),
    ROW("skill.get", handle_provider_job, KEY, METHOD_GLOBAL),
    ROW("skill.update", handle_provider_job, KEY, METHOD_GLOBAL | WRITES),
    ROW("skill.remove", handle_provider_job, KEY, METHOD_GLOBAL | WRITES),
    { 0 },
};
/* clang-format on */
