/* An entry of a history as clients see it: the same events when it happens and when they read it later. */
#pragma once

#include "session/harness/transcript.h"

/* Adds them as elements. */
void entry_emit_events(const struct entry *entry, struct buffer *out);
