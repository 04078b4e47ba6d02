/* Daytona's sandboxes. */
#pragma once

#include "providers/provider.h"

extern const struct provider daytona_provider;
