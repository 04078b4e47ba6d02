/* Reads a stream of server-sent events, however it is cut into pieces. Zeroed is ready. */
#pragma once

#include "common/buffer.h"

enum {
    SSE_EVENT_SIZE_MAX = 32 << 20,
};

struct sse_reader {
    /* The event that sse_next last gave. An unnamed one has an empty name, and an id holds until the next. */
    struct buffer name, data, id;
    bool is_too_large; /* An event is over the limit, and nothing more is read. */

    struct buffer line;
    bool has_data, is_given, is_after_return, has_begun;
};

#define SSE_AUTO __attribute__((cleanup(sse_fini)))

/* Takes input up to the end of the next event, and says whether there was one. An unfinished event is kept. */
bool sse_next(struct sse_reader *reader, struct slice *input);
void sse_fini(struct sse_reader *reader);
