/* The inside of a toolbox, for the supervisor and the tools that come with it. */
#pragma once

#include "common/table.h"
#include "session/harness/supervisor/configuration.h"

struct toolbox {
    struct arena arena;
    struct tool_configuration configuration;
    const char *agent;
    /* Its own, and then those of the agents that spawned it. A name is the spawner's choice, so all must agree. */
    struct buffer policies;
    bool has_lineage;
    bool has_only_owners_tools; /* Those of toolbox_add: it, or an agent that spawned it, was given no others. */
    struct table tools, function_names;
    struct slice hosts; /* What the broker last said of them. */
    struct server *servers;
};

#define POLICY_EACH(policy, box)                                                                                       \
    ITEMS_EACH (struct policy, policy,                                                                                 \
                ((struct items){ (box)->policies.data, BUFFER_COUNT(&(box)->policies, struct policy) }))

/* Adds the policies of the agents that spawned this one, unless it has them. Gives the agent as session.get has it. */
bool toolbox_join(struct toolbox *box, struct actor_job *job, const char *session_id, struct json *agent);
/* For an agent that is not the harness's own: without a list of tools, it has none. */
void toolbox_demand_list(struct toolbox *box);
/* NULL, with the job's error set, if there is no such tool or the policy does not list it. */
const struct tool *toolbox_find(struct toolbox *box, struct actor_job *job, const char *name);
/* Whether the test holds for each policy. */
bool toolbox_grants(const struct toolbox *box, const struct requirement *requirement,
                    bool (*test)(const struct policy *policy, const struct requirement *requirement));
/* As the elements {name, description, inputSchema} of an open array. */
bool toolbox_describe(struct toolbox *box, struct actor_job *job, struct buffer *out);
