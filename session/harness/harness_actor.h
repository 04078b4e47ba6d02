/* The harness: a model loop with tools under policy. docs/harness.md describes it. */
#pragma once

#include "common/actor.h"

#define HARNESS_ACTOR "harness"

extern const struct actor_kind harness_actor;
