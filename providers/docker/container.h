/* Making one attempt's container, and the names that tell Shoal's own things from everything else in the engine. */
#pragma once

#include "providers/docker/engine.h"
#include "providers/launch.h"

/* Its value stands for the data directory, so that two brokers can share an engine. */
#define NODE_LABEL "shoal.node"
#define SANDBOX_LABEL "shoal.sandbox"
#define CONTAINER_NAME "shoal-%s-%u"

const char *docker_node(const char *data_dir, struct arena *arena);
const char *docker_container_name(const struct sandbox *sandbox);
/* The name of a volume, or of a snapshot's image. */
const char *docker_shelved_name(const char *data_dir, enum shelf shelf, const char *name, struct arena *arena);

bool container_create(struct launch *launch, struct engine *engine, const char *image);
