#include "providers/provider_actor.h"

#include <dirent.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/log.h"
#include "providers/output.h"
#include "providers/skills/skills.h"
#include "providers/transfer_jobs.h"

enum {
    RESTART_FIRST_MS = 100,
    RESTART_MAX_MS = 5000,
    LOOK_MAX_MS = 50,
};

struct parameters {
    const char *session_id, *name, *sandbox_id, *reason;
    struct number attempt, offset, wait, has_ended;
    struct json start;
};

static bool read_parameters(struct actor_job *job, struct parameters *parameters, struct sandbox *sandbox)
{
    static const struct field fields[] = {
        { FIELD("sandboxId", FIELD_TEXT, struct parameters, sandbox_id), true },
        { FIELD("sessionId", FIELD_TEXT, struct parameters, session_id) },
        { FIELD("name", FIELD_TEXT, struct parameters, name) },
        { FIELD("reason", FIELD_TEXT, struct parameters, reason) },
        { FIELD("attempt", FIELD_NUMBER, struct parameters, attempt) },
        { FIELD("offset", FIELD_NUMBER, struct parameters, offset) },
        { FIELD("wait", FIELD_NUMBER, struct parameters, wait) },
        { FIELD("hasEnded", FIELD_FLAG, struct parameters, has_ended) },
        { FIELD("start", FIELD_OBJECT, struct parameters, start) },
        { 0 },
    };
    *parameters = (struct parameters){ 0 };
    return fields_read(fields, job->params, parameters, &job->arena, &job->error) &&
           sandbox_locate(sandbox, job->data_dir, parameters->sandbox_id, (unsigned)parameters->attempt.value,
                          &job->arena, &job->error);
}

/* Calls a method about the sandbox. `more` is empty, or further members after a comma. */
static bool report(struct actor_job *job, const char *method, const struct parameters *about, struct slice more)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "sessionId", about->session_id);
    emit_text(&params, "name", about->name);
    emit_text(&params, "sandboxId", about->sandbox_id);
    emit_number(&params, "attempt", about->attempt.value);
    buffer_append(&params, more);
    emit_close(&params, '}');
    return actor_call(job, method, buffer_slice(&params));
}

static bool report_failure(struct actor_job *job, const struct parameters *about, const char *reason,
                           const char *detail)
{
    BUFFER_AUTO struct buffer more = { 0 };
    buffer_format(&more, ",\"reason\":\"%s\"", reason);
    emit_text(&more, "detail", detail);
    return report(job, "actor.sandboxEnded", about, buffer_slice(&more));
}

/* Returns why the attempt could not start; NULL if it runs, now or since an earlier actor started it. */
static const char *start_attempt(struct actor_job *job, const struct parameters *parameters,
                                 const struct sandbox *sandbox)
{
    struct arena *arena = &job->arena;
    struct json json = parameters->start;
    struct sandbox_start start = { .session_id = parameters->session_id,
                                   .name = parameters->name,
                                   .token = scan_text(scan_get(json, "token"), arena),
                                   .url = scan_text(scan_get(json, "url"), arena),
                                   .log_bytes = scan_number(scan_get(json, "logBytes")),
                                   .deadline_ms = scan_number(scan_get(json, "deadline")),
                                   .refuses_links =
                                       sandbox->attempt > 1 || scan_is_true(scan_get(json, "isSubAgent")) };
    if (!plan_read(scan_get(json, "plan"), &start.plan, arena, &job->error) ||
        !(start.provider = provider_choose(scan_text(scan_get(json, "provider"), arena), &start.plan, &job->error)) ||
        (!sandbox_was_started(sandbox) && !sandbox_start(sandbox, &start, &job->error)))
        return arena_text(arena, slice_of(job->error.text));
    return sandbox_start_failure(sandbox, start.provider);
}

static bool run_attempt(struct actor_job *job)
{
    struct parameters parameters;
    struct sandbox sandbox;
    if (!read_parameters(job, &parameters, &sandbox))
        return false;
    if (parameters.start.kind) {
        uint64_t pause_ms = sandbox.attempt > 1 ? (uint64_t)RESTART_FIRST_MS << lesser(sandbox.attempt - 2, 16) : 0;
        if (!actor_sleep(job, lesser(pause_ms, RESTART_MAX_MS)))
            return false;
        const char *failure = start_attempt(job, &parameters, &sandbox);
        if (failure)
            return report_failure(job, &parameters, "spawn_failed", failure);
        if (!report(job, "actor.sandboxStarted", &parameters, NO_SLICE))
            return false;
    }
    if (!sandbox_await_end(&sandbox, job->cancelled, -1))
        return fail(&job->error, STATUS_UNAVAILABLE, "the job was cancelled");
    struct slice ending = sandbox_read_ending(&sandbox).text;
    if (!ending.size)
        return report_failure(job, &parameters, "lost",
                              "its monitor is gone and left no result: it was killed, or the machine restarted");
    return report(job, "actor.sandboxEnded", &parameters,
                  slice_of(arena_format(&job->arena, ",%.*s", (int)ending.size - 2, ending.data + 1)));
}

static bool run_stop(struct actor_job *job)
{
    struct parameters parameters;
    struct sandbox sandbox;
    if (!read_parameters(job, &parameters, &sandbox))
        return false;
    sandbox_control(&sandbox, slice_is(slice_of(parameters.reason), "cancelled") ? CONTROL_CANCEL : CONTROL_KILL);
    return true;
}

static bool run_logs(struct actor_job *job)
{
    struct parameters parameters;
    struct sandbox sandbox;
    if (!read_parameters(job, &parameters, &sandbox))
        return false;
    uint64_t offset = parameters.offset.value, until_ms = clock_steady_ms() + parameters.wait.value;
    output_sync(&sandbox);
    emit_open(&job->result, "pieces", '[');
    for (uint64_t pause_ms = 1;; pause_ms = lesser(2 * pause_ms, LOOK_MAX_MS)) {
        if (!output_read(&sandbox, &offset, &job->result, &job->error))
            return false;
        if (offset > parameters.offset.value || parameters.has_ended.value || clock_steady_ms() >= until_ms)
            break;
        /* Only the broker knows whether another attempt follows, so once this one is over the caller asks again. */
        if (sandbox_await_end(&sandbox, job->cancelled, (int)pause_ms))
            until_ms = 0;
        if (!actor_sleep(job, until_ms ? 0 : 5))
            return false;
    }
    emit_close(&job->result, ']');
    emit_number(&job->result, "offset", offset);
    emit_boolean(&job->result, "ended", parameters.has_ended.value && offset == parameters.offset.value);
    return true;
}

static bool run_remove(struct actor_job *job)
{
    struct parameters parameters;
    struct sandbox sandbox;
    return read_parameters(job, &parameters, &sandbox) && sandbox_remove(&sandbox, &job->error);
}

static void sweep_sandbox(struct actor_job *job, const char *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct sandbox sandbox;
    if (!sandbox_locate(&sandbox, job->data_dir, id, 1, &arena, &job->error))
        return;
    struct json owner = sandbox_read_owner(&sandbox);
    struct parameters about = { .session_id = scan_text(scan_get(owner, "sessionId"), &arena),
                                .name = scan_text(scan_get(owner, "name"), &arena),
                                .sandbox_id = id };
    if (!owner.kind || report(job, "actor.sandboxKnown", &about, NO_SLICE) || job->error.status != STATUS_NOT_FOUND)
        return;
    log_info("removing sandbox %s, which no session has", id);
    if (!sandbox_remove(&sandbox, &job->error))
        log_warning("%s", job->error.text);
}

/* Removes the sandboxes in this data directory that the broker says, for certain, it does not know. */
static bool run_sweep(struct actor_job *job)
{
    DIR *directory = opendir(sandboxes_directory(job->data_dir, &job->arena));
    for (const struct dirent *entry; directory && actor_sleep(job, 0) && (entry = readdir(directory));)
        sweep_sandbox(job, entry->d_name);
    if (directory)
        closedir(directory);
    return true;
}

static const struct actor_method provider_methods[] = {
    { "provider.run", run_attempt },   { "provider.stop", run_stop },   { "provider.logs", run_logs },
    { "provider.remove", run_remove }, { "provider.sweep", run_sweep }, { 0 },
};

const struct actor_kind provider_actor = { "provider", (const struct actor_method *const[]){
                                                           provider_methods, transfer_jobs, skill_jobs, NULL } };
