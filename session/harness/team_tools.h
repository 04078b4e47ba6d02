/* The tools with which agents reach each other. They are MCP's, which only the broker's folder can lend the harness. */
#pragma once

#include "common/actor.h"

struct team_tools {
    /* Adds the member `tools`, as tools/list has it. */
    void (*describe)(struct buffer *out);
    /* For the agent that is the job's caller. Adds words for a model, or sets the job's error. */
    bool (*use)(struct actor_job *job, const char *name, struct json arguments, struct buffer *text);
};
