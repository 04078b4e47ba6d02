/* What the parts of the method table are written with. */
#pragma once

#include "broker/methods/handlers.h"

#define STRING(name, member) FIELD(name, FIELD_STRING, struct arguments, member)
#define NUMBER(name, member) FIELD(name, FIELD_NUMBER, struct arguments, member)
#define FLAG(name, member) FIELD(name, FIELD_FLAG, struct arguments, member)
#define ANY(name, member) FIELD(name, FIELD_ANY, struct arguments, member)
#define ARRAY(name) FIELD(name, FIELD_ARRAY, struct arguments, list)
#define NEED(...)                                                                                                      \
    {                                                                                                                  \
        __VA_ARGS__, true                                                                                              \
    }
#define MAY(...)                                                                                                       \
    {                                                                                                                  \
        __VA_ARGS__, false                                                                                             \
    }
#define ROW(name, handler, callers, flags, ...)                                                                        \
    {                                                                                                                  \
        { name, sizeof(name) - 1 }, handler, callers, flags, (const struct field[])                                    \
        {                                                                                                              \
            __VA_ARGS__ __VA_OPT__(, )                                                                                 \
            {                                                                                                          \
                0                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
    }

enum {
    KEY = CREDENTIAL_API_KEY,
    LEAD = KEY | CREDENTIAL_SESSION,
    MEMBER = LEAD | CREDENTIAL_AGENT,
    WORKER = KEY | CREDENTIAL_AGENT, /* Not a session's token. */
    SPAWNER = KEY | CALLER_SPAWNER,
    ACTOR = CREDENTIAL_ACTOR,
    ANYONE = MEMBER | ACTOR,

    READS = 0,
    WRITES = METHOD_WRITES, /* Even in a closed session. */
    DELETES = METHOD_WRITES | METHOD_NEEDS_OPEN,
    CHANGES = DELETES | METHOD_GROWS,
    GLOBAL = METHOD_GLOBAL | METHOD_SHOWS_ALL,
};

/* Each ends with a row that has no name. */
extern const struct method sandbox_methods[], container_methods[], skill_methods[], workspace_methods[], turn_methods[],
    tool_methods[], harness_methods[], a2a_methods[], node_methods[], key_methods[];
