/* Sandbank Cloud, with an API token or paid by x402. */
#pragma once

#include "providers/provider.h"

extern const struct provider sandbank_cloud_provider;
