/*
 * AgentBox's container: a standalone sandbox that runs the sidecar. What it was made from and what was last heard of it
 * are two keys in the context of the standalone session, so they are stored together with the sandbox.
 */
#pragma once

#include "broker/methods/handlers.h"

#define CONTAINER_PREFIX "agent-"

enum {
    /* A shorter value would be found all over a container's output. */
    REDACTED_SIZE_MIN = 8,
};

struct container {
    struct member *member;
    struct json made; /* The members of its record that never change. */
    struct json news; /* The last report, and the time of the last activity. */
};

/* The API key's own session would hold no container, so each method checks this first. */
bool containers_check_session(struct call *call);
/* False for any other sandbox. The texts are valid until the container changes. */
bool container_of(const struct session *session, struct member *member, struct container *container);
/* The one that the call's `id` names. */
bool container_find(struct call *call, struct container *container);
struct slice container_id(const struct container *container);
const char *container_status(const struct container *container);
uint64_t container_active_ms(const struct container *container);
/* Adds its record to an open object. */
void container_render(const struct container *container, struct buffer *out);

bool container_store(struct call *call, struct slice name, struct slice made);
/* Notes activity. `report` replaces the last one, unless it is absent. */
bool container_touch(struct call *call, const struct container *container, struct json report);
/* Its sandbox must have ended. */
void container_forget(struct call *call, struct member *member);
/* Drops the keys of those whose sandboxes have been forgotten. */
void containers_prune(struct call *call);

/* Marks the call's error as being about the shape of the request rather than a value. Returns false. */
bool fail_as_malformed(struct call *call);

/* create.c and list.c */
handler handle_container_create, handle_container_list, handle_container_stats;
