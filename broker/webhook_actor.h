/* Posts one event to one URL, signed as the Standard Webhooks specification says. The broker decides what and when. */
#pragma once

#include "common/actor.h"

extern const struct actor_kind webhook_actor;
