/* A workspace as Sandbank keeps it in db9: files, with its log and its checkpoints as further files among them. */
#pragma once

#include "workspace/exchange/fs9.h"
#include "workspace/exchange/sandbank_store.h"

#define SANDBANK_DIRECTORY ".sandbank"
#define SANDBANK_LOG SANDBANK_DIRECTORY "/oplog.jsonl"
#define SANDBANK_CHECKPOINTS SANDBANK_DIRECTORY "/checkpoints"
/* It ends the label of a checkpoint that was made from one of those files, and is followed by that one's id and "]". */
#define SANDBANK_CHECKPOINT_MARK "[db9-checkpoint:"

/* Gives every file and directory, and a buffer of struct sandbank_checkpoint: those that the workspace lacks. */
bool db9_workspace_read(const struct fs9 *fs9, const struct capture *capture, struct item *tree,
                        struct buffer *checkpoints);
/* Makes db9's files those of `tree`, and adds to its log and checkpoints. What db9 cannot hold gets a notice. */
bool db9_workspace_write(const struct fs9 *fs9, struct item tree, bool replaces);
