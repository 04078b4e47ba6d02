/* A request to the stream routes, as Sandbank's clients send it, and the conversation that it stands for. No I/O. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/scan.h"

/* Of the ids of its conversations. */
#define STREAM_PREFIX "stream-"
/* The files of guests' runs, apart from the operator's. */
#define STREAM_GUESTS_WORKSPACE "harness-api"

struct stream_request {
    struct json body;
    const char *agent, *conversation_id;
    bool is_guest;        /* It came with the routes' own key, and not the API key. */
    bool is_resumable;    /* The run and its events outlast the connection. */
    bool is_resumed;      /* The conversation is there already. */
    uint64_t frames_seen; /* By a client that resumes. */
};

/* Everything is in the arena. `last_event_id` may be absent. */
bool stream_request_read(struct stream_request *request, struct slice text, struct slice last_event_id, bool is_guest,
                         struct arena *arena, struct error *error);
/* Opens the parameters of harness.send. */
void stream_request_emit_send(const struct stream_request *request, struct buffer *params);
/* What the user has written, without the list of attachments. */
struct slice stream_request_prompt(struct json body, struct arena *arena);
