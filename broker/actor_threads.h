/* The actors that come with Shoal, and running them as threads of the broker. */
#pragma once

#include "broker/broker.h"
#include "common/actor.h"

#define ACTOR_KINDS "provider,workspace,webhook,harness,task"

/* NULL if there is no such kind. */
const struct actor_kind *actor_kind_find(struct slice name);

bool actor_threads_start(struct broker *broker, struct error *error);
bool actor_threads_are_attached(struct broker *broker);
void actor_threads_stop(struct broker *broker);
