/*
 * A sandbox's workspace, from the provider actor's side. All attempts of a sandbox share one run of the workspace
 * actor's, so each goes on with the files of the one before. Every step is safe to repeat after a crash.
 */
#pragma once

#include "providers/launch.h"
#include "providers/report.h"

/* Begins the run, and tells the provider through the launch where the files are. `skills` never sync back. */
bool sync_prepare(struct launch *launch, struct words skills, struct error *error);
/* For SYNC_ARCHIVES: once the supervisor is there, puts the files in and lets the command start. */
bool sync_fill(const struct sandbox *sandbox, const struct order *order, struct error *error);

/* The rest set the job's error. */
bool sync_has_run(const struct sandbox *sandbox);
/* For an attempt that runs. `more` is empty, or further parameters after a comma; the result is the workspace's. */
bool sync_publish(const struct subject *subject, struct slice more, struct json *result);
bool sync_pull(const struct subject *subject, struct slice more, struct json *result);

enum sync_step {
    SYNC_SAVE,       /* Another attempt follows, or this one goes on. */
    SYNC_MERGE_LIVE, /* It goes on, but has reported success. */
    SYNC_KEEP,       /* The run ends, and the work stays on its branch. */
    SYNC_MERGE,
};

/* What whoever waits should be told; NULL for nothing. */
struct sync_outcome {
    const char *remark;
    bool is_failure;
};

struct sync_outcome sync_conclude(const struct subject *subject, enum sync_step step);
