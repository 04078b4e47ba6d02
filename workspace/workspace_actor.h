#pragma once

#include "common/actor.h"

extern const struct actor_kind workspace_actor;
