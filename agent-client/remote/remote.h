/* What shoal-agent-remote has beyond shoal-agent: all that only a sandbox on another machine needs. */
#pragma once

#include "common/options.h"

/* `shoal-agent remote ...`. The small build leaves it undefined. */
__attribute__((weak)) int remote_main(struct words arguments);
