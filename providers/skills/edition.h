/* The jobs that make a new edition of a skill's files. */
#pragma once

#include "common/actor.h"

bool skill_run_add(struct actor_job *job);
bool skill_run_update(struct actor_job *job);
