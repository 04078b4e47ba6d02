/* The records that people and programs can follow. They are kept as records, and become JSON only when read. */
#pragma once

#include "session/session.h"

bool record_is_event(const struct record *record);
/* Such as "agent.completed". */
struct slice event_type(const struct record *event);
/* Adds an event that changes nothing. `name` is the agent it is about, and `data` is JSON; either may be absent. */
void event_note(struct session *session, struct slice type, struct slice name, struct slice data);
/* Adds a record to the session's events, less its secrets and any large value. */
void event_keep(struct session *session, const struct record *record);
/* An agent sees no mail or question between others, and no note about another. An absent name sees everything. */
bool event_is_visible(const struct record *event, struct slice name);
/* Each adds one JSON element. A gap stands for the events after `after`, up to `last`, which are no longer kept. */
void event_emit(const struct record *event, struct buffer *out);
void event_emit_gap(uint64_t after, uint64_t last, uint64_t now_ms, struct buffer *out);
