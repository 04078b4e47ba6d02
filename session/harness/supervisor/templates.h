/* The requirements that a host or the configuration declares for a tool. `$input.a.b` stands for a part of its input.
 */
#pragma once

#include "session/harness/supervisor/keys.h"
#include "session/harness/supervisor/toolbox.h"

/* Into a struct items of struct requirement. */
setting_read templates_read;
/* Adds each to the use's requirements. An id or a scope that the input lacks is left open. */
bool templates_require(struct items templates, struct tool_use *use);
