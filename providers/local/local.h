/* Sandboxes on this machine, made by bubblewrap: their own namespaces, no network and no capabilities. */
#pragma once

#include "providers/provider.h"

extern const struct provider local_provider;
