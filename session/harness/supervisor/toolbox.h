/*
 * One agent's tools and its policy. A toolbox has the built-in tools, those of attached hosts and of MCP servers, and
 * whatever its owner adds. It may outlive many runs, and its MCP servers live as long as it does. One thread at a time.
 */
#pragma once

#include "common/actor.h"

/* A toolbox that has a tool of this name serves code mode's searches with it, unless another is configured. */
#define WEB_SEARCH "web_search"

struct toolbox;
struct run;

/* Something that a use of a tool touches. `id` and `scope` are NULL where it has none. */
struct requirement {
    const char *kind, *id, *scope, *action;
};

/* One use of a tool. */
struct tool_use {
    /* Its own job: an arena and an error for this use alone, and `cancelled` is the run's. */
    struct actor_job *job;
    struct run *run;
    const struct tool *tool;
    struct json input;          /* An object that fits the tool's schema. */
    struct buffer requirements; /* Of struct requirement. */
    struct buffer *output;      /* Empty; the handler writes one JSON value. */
};

/* Everything in it is borrowed for as long as the toolbox lives. */
struct tool {
    const char *name, *description;
    const char *schema; /* JSON Schema of the input. */
    /* Optional. Calls tool_require for all that this input would touch, and has no other effect. */
    bool (*require)(struct tool_use *use);
    /* Runs only once policy and approval allow it. A failure sets the job's error. */
    bool (*run)(struct tool_use *use);
    void *context;
    /* Optional, ending with NULL: kinds that it always requires. It is not listed without a grant of each. */
    const char *const *kinds;
    /* Filled in by the toolbox: the name in the alphabet that model APIs allow, such as sandbox_python. */
    const char *function_name;
};

/* Whether the `tools` mapping of the configuration is sound. An absent one is. */
bool toolbox_check_configuration(struct json configuration, struct error *error);

/* Copies its arguments, and starts nothing yet. NULL, with the error set, if the configuration is not sound. */
struct toolbox *toolbox_new(struct json configuration, const char *agent, struct error *error);
/* Accepts NULL. */
void toolbox_free(struct toolbox *box);

/* Copies the struct. A name that is taken gives STATUS_ALREADY_EXISTS. */
bool toolbox_add(struct toolbox *box, const struct tool *tool, struct error *error);
/*
 * Fills `tools` with a `const struct tool *` for each that the agent's policy lets it use, valid until the next call.
 * It asks the hosts and servers; one that cannot be reached is left out, with a warning in the log.
 */
bool toolbox_list(struct toolbox *box, struct actor_job *job, struct buffer *tools);
/* Whether a rule would hold a use back for approval. `requirements` is as in a use, or NULL for none. */
bool toolbox_wants_approval(const struct toolbox *box, const char *tool, const struct buffer *requirements);

static inline void tool_require(struct tool_use *use, struct requirement requirement)
{
    BUFFER_PUSH(&use->requirements, requirement);
}
