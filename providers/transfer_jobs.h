/* Filling and reading transfers, a piece at a time. The caller sets the pace, and can repeat any piece. */
#pragma once

#include "common/actor.h"

extern const struct actor_method transfer_jobs[];
