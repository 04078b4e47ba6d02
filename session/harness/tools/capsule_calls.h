/* Serving what the code in a capsule asks for. All of it is untrusted. */
#pragma once

#include "session/harness/tools/capsule.h"

struct capsule {
    struct run *run;
    const struct capsule_plan *plan;
    struct capsule_outcome *outcome;
    int ended; /* Readable at the deadline, or when the run is cancelled. */
    uint64_t request_count;
};

/* Appends one line, with the call's result or its error. */
void capsule_serve(struct capsule *capsule, struct json message, struct buffer *answers);
/* Closes the object that is open from `start` on, and makes it one line. */
void capsule_end_line(struct buffer *lines, size_t start);
