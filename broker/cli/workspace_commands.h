#pragma once

#include "broker/cli/cli.h"

/*
 * Imports a directory of this machine, with progress and notices on standard error. The parameters must be empty, and
 * the result is workspace.import's. A conflict with what the workspace has by now is a failure.
 */
bool cli_import_directory(struct invocation *invocation, const char *workspace, const char *directory);
/* Prints the notices and conflicts in the result of an import, an export or a run's end on standard error. */
void cli_print_notices(struct json result);
