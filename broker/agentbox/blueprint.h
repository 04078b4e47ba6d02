/* From AgentBox's request for a container, and the broker's environment, to the parameters of a sandbox. */
#pragma once

#include "broker/agentbox/container.h"
#include "providers/provider.h"

struct blueprint {
    const char *id, *task, *description, *branch;
    struct json skills, repositories, environment, hosts;
    struct json cpu_limit, memory_limit, idle_timeout, max_lifetime; /* As they were given. */

    const struct provider *provider;
    const struct adapter *adapter;
    const char *cpu, *memory; /* For the record. NULL for no limit. */
    double cores;
    uint64_t memory_bytes, idle_seconds, lifetime_seconds;
    bool may_use_model; /* With the keys and the URL in the broker's environment. */
};

/* What containers run on, by AGENT_PROVIDER and AGENT_IMAGE. */
const char *blueprint_provider_name(void);
/* Without `has_default_limits`, only the limits that the request names apply. */
bool blueprint_read(struct call *call, bool has_default_limits, struct blueprint *blueprint);
/* Each adds one object: the record's fixed members, and the parameters of the spawn. */
void blueprint_emit_record(const struct blueprint *blueprint, struct buffer *out);
void blueprint_emit_spawn(const struct blueprint *blueprint, struct buffer *out);
