/* Containers of Docker or Podman, through the Engine API. The engine must share this machine's files. */
#pragma once

#include "providers/provider.h"

extern const struct provider docker_provider;
