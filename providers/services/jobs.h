/* The provider actor's methods for services. */
#pragma once

#include "common/actor.h"

extern const struct actor_method service_jobs[];
