/* The harness actor's jobs that offer the supervisor without a model. */
#pragma once

#include "common/actor.h"

extern const struct actor_method tool_jobs[];
