/* Fly.io's Machines. */
#pragma once

#include "providers/provider.h"

extern const struct provider fly_provider;
