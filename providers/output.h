/* Reading back what a sandbox has printed. */
#pragma once

#include "providers/sandbox.h"

/* Returns once the monitor has kept everything that the agent printed before this call, or has gone. */
void output_sync(const struct sandbox *sandbox);
/* Adds the next pieces from `*offset` on as JSON elements, up to about half a megabyte, and advances it. */
bool output_read(const struct sandbox *sandbox, uint64_t *offset, struct buffer *out, struct error *error);
/* The last bytes of both streams together, without the final line break. */
void output_read_end(const struct sandbox *sandbox, size_t size_max, struct buffer *out);

/* Takes one whole piece off the front, if there is one. */
bool piece_take(struct slice *pieces, struct piece_header *header, struct slice *bytes);
/* Adds each whole piece as a JSON element, and returns how many bytes they had, with their headers. */
size_t pieces_emit(struct slice pieces, struct buffer *out);
