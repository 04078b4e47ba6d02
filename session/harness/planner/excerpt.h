/* The start and the end of a text of any length, without secrets: as much of a tool's output as a model is given. */
#pragma once

#include "common/redact.h"

/* Zeroed but for the redactor's secrets and `half`. */
struct excerpt {
    struct redactor redactor;
    size_t half; /* Bytes kept at each end. */
    struct buffer head, tail;
    uint64_t omitted;
};

enum {
    /* Of a tool's whole output. */
    EXCERPT_HALF = 32 * 1024,
};

void excerpt_add(struct excerpt *excerpt, struct slice bytes);
/* Appends the text, and frees the excerpt. */
void excerpt_finish(struct excerpt *excerpt, struct buffer *out);
