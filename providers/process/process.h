/* No isolation at all: the agent is a plain process of the broker's user. It is never a fall-back. */
#pragma once

#include "providers/provider.h"

extern const struct provider process_provider;
