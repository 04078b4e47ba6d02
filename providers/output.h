/* Reading back what a sandbox has printed. */
#pragma once

#include "providers/sandbox.h"

/* Returns once the monitor has kept everything that the agent printed before this call, or has gone. */
void output_sync(const struct sandbox *sandbox);
/* Adds the next pieces from `*offset` on as JSON elements, up to about half a megabyte, and advances it. */
bool output_read(const struct sandbox *sandbox, uint64_t *offset, struct buffer *out, struct error *error);
