/* The records that people and programs can follow. They are kept as records, and become JSON only when read. */
#pragma once

#include "session/session.h"

/* Such as "agent.completed"; NULL for a record that is no event. */
const char *event_type(const struct record *record);
/* Adds a record to the session's events, less its secrets and any large value. */
void event_keep(struct session *session, const struct record *record);
/* An agent sees no mail or question between others. An absent name sees everything. */
bool event_is_visible(const struct record *event, struct slice name);
/* Each adds one JSON element. A gap stands for the events after `after`, up to `last`, which are no longer kept. */
void event_emit(const struct record *event, struct buffer *out);
void event_emit_gap(uint64_t after, uint64_t last, uint64_t now_ms, struct buffer *out);
