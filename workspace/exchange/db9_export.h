/* What the two halves of an export to db9 share: db9_export.c writes the files, and db9_history.c the rest. */
#pragma once

#include "workspace/exchange/db9_workspace.h"
#include "workspace/store/changes.h"

/* Why an item cannot go there, or NULL. */
const char *db9_fault(const struct change *change);
/* `tree` has the records that were imported from Sandbank. */
bool db9_write_checkpoints(const struct fs9 *fs9, struct item tree);
bool db9_write_log(const struct fs9 *fs9, struct item tree);
