/* Publish and subscribe. A session has one log for all its topics, and a subscriber is a cursor into it. */
#pragma once

#include "session/mail.h"

/* `letter->to` is the topic. Returns the publication's seq: the first one's if the key was used, and 0 on failure. */
uint64_t topic_publish(struct session *session, const struct letter *letter, struct error *error);
/* Words joined by dots. In a pattern, `*` stands for one word and a last `>` for one or more. */
bool topic_check_pattern(struct slice pattern, struct error *error);
bool topic_matches(struct slice pattern, struct slice topic);
/* Adds the members of a publication, read from the session's topics, to an open object. */
void topic_emit(const struct record *publication, struct buffer *out);
