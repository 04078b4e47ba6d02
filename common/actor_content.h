#pragma once

#include "common/actor.h"
#include "common/content.h"

/*
 * Whether this node sees the content directory that the store's records are about. The first to be used is marked with
 * a file whose name is stored, so an empty mount point or a directory of the node's own does not pass for it.
 */
bool content_check(struct actor_job *job);
