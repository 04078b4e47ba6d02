/* Cloudflare's Sandbox SDK, through the bridge Worker that the user has deployed. */
#pragma once

#include "providers/provider.h"

extern const struct provider cloudflare_provider;
