/*
 * The records of the skills, and DATA/skills. A record names a directory there, FILES/NAME, which is whole and on disk
 * before the record is written, and never changes. Each call sets the job's error on failure.
 */
#pragma once

#include "common/actor_state.h"

struct skill {
    const char *id, *name, *description;
    const char *files; /* The directory that holds this edition of it. */
    const char *url, *branch;
    struct number created_ms, updated_ms;
    uint64_t version; /* 0 for one that is not stored yet. */
};

/*
 * Open, it holds a lock on DATA/skills. A version guards one record, but a unique name and a sweep need them all to
 * stand still.
 */
struct registry {
    struct actor_job *job;
    const char *path;
    int lock;
    struct skill *skills; /* Oldest first, as they were at the opening. */
    size_t count;
};

/* A private directory in DATA/skills, which the sweep leaves alone until it is closed. Closing removes it. */
struct draft {
    const char *path;
    int directory;
};

#define REGISTRY_AUTO __attribute__((cleanup(registry_close)))
#define DRAFT_AUTO __attribute__((cleanup(draft_close)))

/* Each initialises its struct even if it fails. A job that needs both opens the draft first. */
bool draft_open(struct draft *draft, struct actor_job *job);
void draft_close(struct draft *draft);
bool registry_open(struct registry *registry, struct actor_job *job, bool will_change);
void registry_close(struct registry *registry);

/* NULL, and no error, if no skill has the name. */
const struct skill *registry_named(const struct registry *registry, const char *name);
/* By id or name. */
const struct skill *registry_find(const struct registry *registry, const char *name);
const char *registry_directory(const struct registry *registry, const struct skill *skill);
/* Moves `skill->files` out of the draft, and stores the record, in place of `old` unless that is NULL. */
bool registry_store(struct registry *registry, struct skill *skill, const struct skill *old, const struct draft *draft);
bool registry_remove(struct registry *registry, const struct skill *skill);

/* Gives the skill a new `files`, and makes that directory in the draft. Returns where its content belongs, or NULL. */
const char *draft_new_edition(const struct draft *draft, struct skill *skill, struct actor_job *job);
/* Writes the edition to disk, which takes too long to do under the registry's lock. */
bool draft_sync_edition(const struct draft *draft, const struct skill *skill, struct actor_job *job);

/* What callers see: as members of an open object, or as an object in a list. */
void skill_emit(const struct skill *skill, struct buffer *out);
void skill_emit_element(const struct skill *skill, struct buffer *out);
