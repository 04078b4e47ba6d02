/* Choosing the memories that bear on a text. No I/O. */
#pragma once

#include "session/harness/memory/lines.h"

/* A memory with this tag is recalled whatever the query. */
#define TAG_ALWAYS "always"

/* Leaves in a list of struct memory the active ones that share words with the text: by type, score, and then age. */
void memories_rank(struct buffer *memories, struct slice text);
/* The block for a model's instructions. */
void memories_present(const struct buffer *memories, struct buffer *out);
