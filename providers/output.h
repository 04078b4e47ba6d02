/* Reading back what a sandbox has printed. */
#pragma once

#include "providers/sandbox.h"

/* Returns once the monitor has kept everything that the agent printed before this call, or has gone. */
void output_sync(const struct sandbox *sandbox);
/* Adds the next pieces from `*offset` on as JSON elements, up to about half a megabyte, and advances it. */
bool output_read(const struct sandbox *sandbox, uint64_t *offset, struct buffer *out, struct error *error);
/* Copies it to a content directory that other nodes share, if there is one, for when this node is away. */
bool output_keep(const struct sandbox *sandbox, struct error *error);
/* For another node's sandbox: whether there is such a copy, which output_read then reads. */
bool output_check_kept(const struct sandbox *sandbox, struct error *error);
void output_discard_kept(const struct sandbox *sandbox);
/* The last bytes of both streams together, without the final line break. */
void output_read_end(const struct sandbox *sandbox, size_t size_max, struct buffer *out);

/* Takes one whole piece off the front, if there is one. */
bool piece_take(struct slice *pieces, struct piece_header *header, struct slice *bytes);
/* Adds each whole piece as a JSON element, and returns how many bytes they had, with their headers. */
size_t pieces_emit(struct slice pieces, struct buffer *out);
