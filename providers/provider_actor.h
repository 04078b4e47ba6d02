/* Starts, watches, stops and removes sandboxes for the broker. Every job is safe to repeat. */
#pragma once

#include "common/actor.h"

extern const struct actor_kind provider_actor;
