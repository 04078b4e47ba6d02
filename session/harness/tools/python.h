/* What the operator, and not the model, decides about sandbox.python. */
#pragma once

#include "session/harness/supervisor/keys.h"

struct python_settings {
    struct items candidates;
    struct json catalog, consistency, preflight; /* As in a task file. */
    const char *image, *interpreter, *workspace_path;
    struct number timeout;
};

setting_read python_settings_read;
