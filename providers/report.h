/* The sandbox that a job is about, and telling the broker of it. Each sets the job's error on failure. */
#pragma once

#include "common/actor.h"
#include "providers/sandbox.h"

struct subject {
    struct actor_job *job;
    const char *session_id, *name;
    struct sandbox sandbox;
};

/* From the job's sessionId, name, sandboxId and attempt. */
bool subject_read(struct actor_job *job, struct subject *subject);
/* Calls a method about it. `more` is empty, or further members after a comma. */
bool report(const struct subject *subject, const char *method, struct slice more);
bool report_ask(const struct subject *subject, const char *method, struct slice more, struct json *result);
/* For an attempt whose monitor has gone: stores its work, releases it, and says how it ended. Safe to repeat. */
bool report_end(const struct subject *subject);
bool report_start_failure(const struct subject *subject, const struct error *failure);

/* sandbox_clear and sandbox_remove, but what the sandbox did in its workspace is first kept on its branch. */
bool subject_clear(const struct subject *subject, bool has_ended);
bool subject_remove(struct subject subject);
