/* The one JSON file in which Sandbank's command line keeps a workspace. */
#pragma once

#include "workspace/sync/capture.h"

struct sandbank_checkpoint {
    const char *label;
    struct item tree;
};

/* Gives its files, with its log as /.sandbank/oplog.jsonl, and a buffer of struct sandbank_checkpoint. */
bool sandbank_store_read(const struct capture *capture, struct slice text, struct item *tree,
                         struct buffer *checkpoints, struct arena *arena);
/* The files of a checkpoint that Sandbank made in db9. */
bool sandbank_snapshot_read(const struct capture *capture, struct json snapshot, struct item *tree);
