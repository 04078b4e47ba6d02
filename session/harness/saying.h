/*
 * The model's text from a run's events, for a reader that cannot take back what it has shown. A response that is asked
 * for again shows only what is new, or starts a new paragraph if it reads differently. Zeroed is ready.
 */
#pragma once

#include "common/buffer.h"
#include "common/scan.h"

struct saying {
    struct buffer shown, received; /* Of the response in hand. */
};

/* Takes each event in turn, and appends what there is to show. */
void saying_take(struct saying *saying, struct json event, struct buffer *out);
void saying_fini(struct saying *saying);
