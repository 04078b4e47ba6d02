/* The skill registry: names and descriptions in Redis, and files in the data directory. */
#pragma once

#include "common/actor.h"

/* With its name: a tenant's directory within that of the operator's skills. */
#define SKILLS_OF_TENANT "tenant-"
#include "common/options.h"

extern const struct actor_method skill_jobs[];

/*
 * The directory of the skill with that name or id, in the job's arena; its last component is the skill's name. NULL,
 * with STATUS_NOT_FOUND, if there is none. The directory never changes, but it goes when the skill is changed or
 * removed, unless somebody has a shared flock on its parent: then it is left for the sweep.
 */
const char *skills_locate(struct actor_job *job, const char *name);
/* Removes what no record names and nobody has locked, and adds each path to `removed`, in the job's arena. */
bool skills_sweep(struct actor_job *job, bool is_dry_run, struct words *removed);
