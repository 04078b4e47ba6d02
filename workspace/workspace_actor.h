/*
 * The workspace actor. A job's parameters are {caller, params}: the broker writes the first, and the client the second.
 *
 *   store/     git objects, trees and merging; knows nothing of Redis
 *   sync/      between trees and directories, overlays and tar files
 *   exchange/  between trees and a user's repository, or Sandbank's store file or db9 database
 *   state/     heads, locks, grants, branches and the log, in Redis
 *   jobs/      the methods
 */
#pragma once

#include "common/actor.h"

#define WORKSPACE_ACTOR "workspace"

extern const struct actor_kind workspace_actor;
