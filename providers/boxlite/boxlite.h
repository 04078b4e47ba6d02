/* BoxLite's Box API: its cloud, or `boxlite serve`. */
#pragma once

#include "providers/provider.h"

extern const struct provider boxlite_provider;
