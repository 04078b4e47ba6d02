/*
 * What an actor keeps in Redis, through the broker, so that every write is fenced and has been stored when it returns.
 * A space is a reserved session such as "@skills", and the values are JSON. Each call sets the job's error on failure.
 */
#pragma once

#include "common/actor.h"
#include "common/fields.h"

#define ANY_VERSION ((struct number){ 0, false })
/* Version 0 asks that the key be absent. Another version than the stored one gives STATUS_VERSION_CONFLICT. */
#define IF_VERSION(version) ((struct number){ version, true })

struct state_entry {
    struct json value; /* In the job's arena. */
    uint64_t version;  /* 0, with an absent value, if there is no such key. */
};

bool state_get(struct actor_job *job, const char *space, struct slice key, struct state_entry *entry);
bool state_set(struct actor_job *job, const char *space, struct slice key, struct slice value,
               struct number if_version);
bool state_delete(struct actor_job *job, const char *space, struct slice key, struct number if_version);
/* Every {key, value, version} whose key has the prefix, oldest first, as an array in the job's arena. */
bool state_list(struct actor_job *job, const char *space, struct slice prefix, struct json *entries);
/* Deletes the whole space. */
bool state_drop(struct actor_job *job, const char *space);

/* Adds an event to any session's log. `name`, the agent it is about, may be NULL, and the JSON `data` absent. */
bool actor_note(struct actor_job *job, const char *session_id, const char *name, const char *type, struct slice data);
