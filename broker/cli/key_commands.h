/* shoal key and shoal tenant. */
#pragma once

#include "broker/cli/cli.h"

extern const struct command key_commands[];
