#include "workspace/workspace_actor.h"

const struct actor_kind workspace_actor = { "workspace", (const struct actor_method *const[]){ NULL } };
