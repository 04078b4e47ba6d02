#include "broker/cli/cli.h"

const struct command skill_commands[] = { { 0 } };
