/* InstaBox's machines. */
#pragma once

#include "providers/provider.h"

extern const struct provider instabox_provider;
