/* Docker Sandboxes: microVMs on this machine, through the `sbx` command. */
#pragma once

#include "providers/provider.h"

extern const struct provider docker_sbx_provider;
