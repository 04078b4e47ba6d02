/*
 * A group commit for runs' files. A workspace takes one change at a time, and syncs each, so runs that begin together
 * would queue. Here, whatever gathers while one transaction is on its way goes in the next.
 */
#pragma once

#include "common/actor.h"

/* `operations` are a few elements of a transaction's list. They are stored, all or none, when this returns. */
bool batch_commit(struct actor_job *job, const char *workspace, struct slice operations);
