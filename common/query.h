/* AgentBox's query, with no I/O: a request becomes Claude Code's arguments, and each line of its output an event. */
#pragma once

#include "common/options.h"

#define SIDECAR_VARIABLE "SIDECAR_ADDR"
/* What the sidecar prints when it starts: whatever went wrong before there was a log. */
#define SIDECAR_NOTES_VARIABLE "SHOAL_NOTES"

enum {
    QUERY_SIZE_MAX = 2 << 20,
    QUERY_HEAD_SIZE_MAX = 16 * 1024,
};

struct query {
    struct slice prompt;
    struct words arguments; /* With the program's usual name first. */
    const char *directory;  /* NULL for the sidecar's own. */
    uint64_t output_tokens; /* 0 for the model's own limit. */
};

/* The body of a request of which `input` is the start; absent until all has come. Sets `refusal` to a status or 0. */
struct slice query_find_body(struct slice input, unsigned *refusal);
/* A member of the wrong type is STATUS_INVALID_PARAMS, and a bad value STATUS_INVALID_REQUEST. */
bool query_read(struct json request, struct query *query, struct arena *arena, struct error *error);
/* Adds the server-sent event for a line, if it has one. Says whether that is the result, which ends the stream. */
bool query_translate(struct slice line, struct buffer *events);
void query_add_error(const char *message, struct buffer *events);
