/*
 * The records that rebuild a session as it was at one instant. Mail, which can be most of it, is held by reference and
 * encoded a chunk at a time, so a large snapshot does not stall its host. It may outlive the session.
 */
#pragma once

#include "session/session.h"

struct snapshot *snapshot_take(const struct session *session);
/* Appends the next chunk of whole records. Returns whether another follows. */
bool snapshot_next_chunk(struct snapshot *snapshot, struct buffer *out);
/* Accepts NULL. */
void snapshot_free(struct snapshot *snapshot);
