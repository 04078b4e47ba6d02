/* The JSON forms of A2A 1.0, and the way between its parts and Shoal's payloads. */
#pragma once

#include "common/scan.h"
#include "session/a2a/state.h"

#define A2A_VERSION "1.0"

/* Such as "TASK_STATE_WORKING". */
const char *a2a_phase_name(enum a2a_phase phase);
/* A2A_PHASE_COUNT for anything else. */
enum a2a_phase a2a_phase_of(struct json name);

bool a2a_check_parts(struct json parts, struct error *error);
/* Adds an element: text parts become one string, a sole data part its value, and anything else {"parts": [...]}. */
void a2a_emit_payload(struct json parts, struct buffer *out);
/* The other way. Adds the member `parts`. */
void a2a_emit_parts(struct slice payload, struct buffer *out);

struct a2a_view {
    uint64_t history_max;
    bool has_artifacts;
};

/* Adds the members of a Task. */
void a2a_emit_task(const struct a2a_task *task, struct a2a_view view, struct buffer *out);
/* Adds the StreamResponses that tell of a step, as elements. */
void a2a_emit_updates(const struct a2a_step *step, struct buffer *out);
/* Adds the members of an agent card. `url` is where the agent takes requests. */
void a2a_emit_card(const struct publication *publication, const char *url, struct buffer *out);
/* Whether an object holds only what a publisher may choose of a card. */
bool a2a_check_card(struct json card, struct error *error);
