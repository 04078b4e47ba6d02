/* What differs between the two APIs. Neither does I/O. */
#pragma once

#include "session/harness/model/model.h"

/* One response on its way in. All texts are escaped, as within JSON's quotes. Zeroed but for `response`. */
struct model_stream {
    struct model_response *response;
    struct buffer new_text, new_reasoning; /* Not yet passed on. */
    bool is_whole;
    struct error failure; /* What the service said in the stream itself. */

    struct buffer done_items;      /* For Responses. */
    struct buffer text, reasoning; /* For Chat Completions, as is the next. */
    struct buffer calls;
};

struct model_api {
    const char *path;
    /* Adds to an open object. */
    void (*emit_request)(const struct model_request *request, struct buffer *body);
    /* The data of one event. */
    void (*take)(struct model_stream *stream, struct slice data);
    /* Optional. The stream has ended, whole or not. */
    void (*finish)(struct model_stream *stream);
};

extern const struct model_api responses_api, chat_api;

/* Takes an {message, code} object. */
void model_stream_fail(struct model_stream *stream, struct json failure);
void model_stream_fini(struct model_stream *stream);
/* Adds name, description and parameters to an open object. */
struct tool;
void model_emit_function(const struct tool *tool, struct buffer *out);
