#include "broker/cli/cli.h"

const struct command invite_commands[] = { { 0 } };
