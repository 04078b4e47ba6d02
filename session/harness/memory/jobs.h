/* memory.add, memory.list and memory.forget. docs/memory.md has their parameters. */
#pragma once

#include "common/actor.h"

extern const struct actor_method memory_jobs[];
