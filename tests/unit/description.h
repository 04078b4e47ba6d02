/*
 * Everything about a session that must survive a restart, as text. It reads the structures themselves and not a
 * snapshot, so that it notices what a snapshot leaves out. Holds on mail and lease deadlines start over, and are
 * omitted.
 */
#pragma once

#include "common/memory.h"
#include "session/session.h"

void describe_session(const struct session *session, struct buffer *out);
/* The first line in which the session departs from a description; NULL if there is none. */
const char *description_compare(struct slice expected, const struct session *session, struct arena *arena);
