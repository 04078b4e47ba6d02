#include "broker/cli/cli.h"

const struct command workspace_host_commands[] = { { 0 } };
