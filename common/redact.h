/* Putting a mark in place of secrets, in a stream however it is cut, in text and in JSON. */
#pragma once

#include "common/options.h"

#define REDACTED "***REDACTED***"

/* Zeroed but for `secrets`, which are borrowed and not empty. */
struct redactor {
    struct words secrets;
    struct buffer held; /* The end of the input, while it could be the start of a secret. */
};

void redactor_feed(struct redactor *redactor, struct slice bytes, struct buffer *out);
/* The stream has ended. The redactor is then as new. */
void redactor_finish(struct redactor *redactor, struct buffer *out);

/* Each returns its input if that holds no secret. An absent one stays absent. */
struct slice redact_text(struct words secrets, struct slice text, struct arena *arena);
/* Checked JSON: each string or number that holds a secret, however it is escaped, is written afresh. */
struct slice redact_json(struct words secrets, struct slice json, struct arena *arena);
