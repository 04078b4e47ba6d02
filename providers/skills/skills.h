/* The skill registry: names and descriptions in Redis, and files in the data directory. */
#pragma once

#include "common/actor.h"

extern const struct actor_method skill_jobs[];
