/* The JSON-RPC form of errors. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"

#define REPLY_START "{\"jsonrpc\":\"2.0\",\"id\":"
/* What a door that carries one exchange is given when only notifications came, so there is nothing to say. */
#define REPLY_NOTHING "\n"

/* Adds a whole error reply as an element. `details` is empty, or the further members of `data` after a comma. */
void reply_emit_error(struct buffer *out, struct slice id, const struct error *error, struct slice details,
                      unsigned protocol);
/* Writes what should be said in place of `text`, which the broker made but could not store. */
void reply_replace(struct slice text, const struct error *error, struct buffer *out);
