/* A run's events as the frames of Sandbank's stream. No I/O: the same events always give the same frames. */
#pragma once

#include "session/harness/saying.h"
#include "session/harness/stream/request.h"

#define CAPSULE_TOOL "dynamic_worker_capsule"
/* The label of the supervisor's event with which the prelude ends. */
#define MODEL_STARTED "model.started"

/* Zeroed but for `request`. */
struct frames {
    const struct stream_request *request;
    struct buffer out; /* Server-sent events, for the caller to take. */
    bool is_done;

    struct arena arena;
    const char *run_id, *model, *checkpoint;
    struct buffer frame;
    struct saying saying;
    uint64_t count;
    bool is_supervised, has_model, has_text, needs_break;
};

/* Takes the conversation's events, from its first on. */
void frames_take(struct frames *frames, struct json event);
/* Ends a stream whose events cannot be read any more. */
void frames_break_off(struct frames *frames);
void frames_fini(struct frames *frames);

/* The answer of the capabilities route, for the result of harness.describe. */
void stream_emit_capabilities(struct json description, struct buffer *out);
