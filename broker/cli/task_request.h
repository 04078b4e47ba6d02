/* What `shoal task` is asked to do, from a task file and from flags. It is checked whole before anything starts. */
#pragma once

#include "agent-client/commands/command.h"
#include "broker/document.h"
#include "providers/scheduler/selection.h"

struct task_request {
    const char *run_id;
    struct task task;
    struct buffer candidates; /* Of struct candidate. */
    struct buffer catalog;    /* Of struct catalog_entry. */
    struct workspace_flags workspace;
    const char *base; /* Where a relative directory given as the workspace starts; NULL for here. */
    struct number deletes_missing, timeout;
    struct number has_preflight, probes_runtime, probe_timeout;
    struct buffer probes; /* Of struct probe. */
};

bool task_file_read(struct task_request *request, const struct document *document, struct error *error);
bool task_file_load(struct task_request *request, const char *path, struct arena *arena, struct error *error);
/* An image that is written as a path becomes the real one, if it is there. */
const char *task_resolve_image(const char *image, const char *base, struct arena *arena);
