/* Finding an image in the engine, and pulling one that is not there. */
#pragma once

#include "providers/docker/engine.h"
#include "providers/launch.h"

/* Gives the image's configuration. While it pulls, progress goes to the session's events, and a kill ends it. */
bool image_obtain(const struct launch *launch, struct engine *engine, struct json *configuration);
