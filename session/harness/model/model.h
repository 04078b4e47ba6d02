/* One streamed request to a model, over the Responses API or Chat Completions, with its retries. */
#pragma once

#include "common/actor_http.h"
#include "session/harness/settings.h"
#include "session/harness/transcript.h"
#include "session/turn_state.h"

struct model_request {
    const struct harness_settings *settings;
    const struct transcript *transcript;
    struct slice instructions;
    const struct buffer *tools; /* Of const struct tool *. */
    bool has_web_search;
    /* Optional. An event of the run: text_delta, reasoning_delta or retry. `text` is escaped, and has no quotes. */
    bool (*on_event)(void *context, const char *type, struct slice text, struct error *error);
    void *context;
};

struct model_response {
    struct buffer items;          /* A JSON array. */
    struct tally usage;           /* Its three counts of tokens. */
    struct buffer incomplete;     /* Why the model was stopped, if it was. */
    bool is_bad_key, is_too_long; /* Two causes of a failure. */
};

#define MODEL_RESPONSE_AUTO __attribute__((cleanup(model_response_fini)))

/* A stream that is cut short is a failure, and is asked for again like one. */
bool model_ask(struct http_client *client, const struct model_request *request, struct model_response *response,
               struct error *error);
void model_response_fini(struct model_response *response);
