#include "providers/report.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/log.h"
#include "providers/hosted/hosted.h"
#include "providers/output.h"
#include "providers/sync/sync.h"

/* Releasing destroys the evidence, so this is made first. */
#define OUT_OF_MEMORY_FILE "out-of-memory.%u"
#define MERGE_FAILURE_FILE "merge-failure.%u"
/* Its time is that of the first removal that was put off. */
#define REPRIEVE_FILE "reprieve"

enum {
    LAST_OUTPUT_SIZE = 400,
    SAVE_TRIES = 20,
};

bool subject_read(struct actor_job *job, struct subject *subject)
{
    struct arena *arena = &job->arena;
    *subject = (struct subject){ job, scan_text(scan_get(job->params, "sessionId"), arena),
                                 scan_text(scan_get(job->params, "name"), arena) };
    if (!sandbox_locate(&subject->sandbox, job->data_dir, scan_text(scan_get(job->params, "sandboxId"), arena),
                        (unsigned)scan_number(scan_get(job->params, "attempt")), arena, &job->error))
        return false;
    subject->sandbox.cancelled = job->cancelled;
    return true;
}

bool report_ask(const struct subject *subject, const char *method, struct slice more, struct json *result)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "sessionId", subject->session_id);
    emit_text(&params, "name", subject->name);
    emit_text(&params, "sandboxId", subject->sandbox.id);
    emit_number(&params, "attempt", subject->sandbox.attempt);
    buffer_append(&params, more);
    emit_close(&params, '}');
    return result ? actor_ask(subject->job, method, buffer_slice(&params), result)
                  : actor_call(subject->job, method, buffer_slice(&params));
}

bool report(const struct subject *subject, const char *method, struct slice more)
{
    return report_ask(subject, method, more, NULL);
}

struct verdict {
    const char *reason;
    struct slice detail;
    struct json ending;
};

static void emit_verdict(const struct verdict *verdict, struct buffer *more)
{
    buffer_format(more, ",\"reason\":\"%s\"", verdict->reason);
    emit_raw(more, "exitCode", scan_get(verdict->ending, "exitCode").text);
    emit_raw(more, "signal", scan_get(verdict->ending, "signal").text);
}

static bool holds_work_elsewhere(const struct sandbox *sandbox)
{
    const struct provider *provider = sandbox_provider(sandbox);
    return provider && provider->capabilities & CAN_RUN_REMOTELY && sync_has_run(sandbox);
}

/* Only the broker knows whether another attempt follows, and what the agent has reported. */
static bool try_storing(const struct subject *subject, const struct verdict *verdict, struct sync_outcome *outcome,
                        bool *is_last)
{
    BUFFER_AUTO struct buffer more = { 0 };
    struct json foreseen;
    emit_verdict(verdict, &more);
    if (!report_ask(subject, "actor.sandboxOutcome", buffer_slice(&more), &foreseen))
        return false;
    *is_last = scan_is_true(scan_get(foreseen, "isLast"));
    *outcome = sync_conclude(subject, !*is_last                                    ? SYNC_SAVE
                                      : scan_is_true(scan_get(foreseen, "merges")) ? SYNC_MERGE
                                                                                   : SYNC_KEEP);
    return actor_sleep(subject->job, 0);
}

/* The next attempt would leave a hosted sandbox's work behind, so it waits for that. A timeout rules it out. */
static bool store_work(const struct subject *subject, struct verdict *verdict, struct sync_outcome *outcome)
{
    uint64_t until_ms = clock_steady_ms() + hosted_patience_ms();
    for (bool is_last; try_storing(subject, verdict, outcome, &is_last);) {
        if (is_last || !outcome->is_failure || !holds_work_elsewhere(&subject->sandbox))
            return true;
        if (!clock_left_ms(until_ms)) {
            verdict->reason = "timed_out";
            return true;
        }
        if (!actor_sleep(subject->job, hosted_patience_ms() / SAVE_TRIES))
            break;
    }
    return false;
}

static bool conclude(const struct subject *subject, struct verdict *verdict, bool has_run)
{
    const struct sandbox *sandbox = &subject->sandbox;
    struct sync_outcome outcome = { 0 };
    struct error error;
    if (sync_has_run(sandbox) && !store_work(subject, verdict, &outcome))
        return false;
    /* The outcome outlasts the run's record, in case this actor does not. */
    const char *kept = SANDBOX_PATH(sandbox, MERGE_FAILURE_FILE, sandbox->attempt);
    BUFFER_AUTO struct buffer more = { 0 }, failure = { 0 }, detail = { 0 };
    if (outcome.is_failure && has_run)
        file_write(kept, slice_of(outcome.remark));
    file_read(AT_FDCWD, kept, SIZE_MAX, &failure, &error);
    /* What cannot be released now is left to the sweep, and must not keep anyone waiting. */
    if (!(outcome.is_failure && sync_has_run(sandbox)) && !sandbox_release(sandbox, &error) &&
        actor_sleep(subject->job, 0))
        log_warning("sandbox %s: %s", sandbox->id, error.text);
    if (!output_keep(sandbox, &error))
        log_warning("sandbox %s: %s", sandbox->id, error.text);
    buffer_append(&detail, verdict->detail);
    if (outcome.remark && !outcome.is_failure)
        buffer_format(&detail, "%s%s", detail.size ? "; " : "", outcome.remark);
    emit_verdict(verdict, &more);
    emit_string_if(&more, "detail", buffer_slice(&detail));
    emit_string_if(&more, "mergeFailure", buffer_slice(&failure));
    return report(subject, "actor.sandboxEnded", buffer_slice(&more));
}

bool report_start_failure(const struct subject *subject, const struct error *failure)
{
    return conclude(subject,
                    &(struct verdict){ failure->status == STATUS_UNSUPPORTED ? "unsupported" : "spawn_failed",
                                       slice_of(failure->text) },
                    false);
}

static bool has_met_memory_limit(const struct sandbox *sandbox, struct json ending)
{
    const struct provider *provider = sandbox_provider(sandbox);
    const char *verdict = SANDBOX_PATH(sandbox, OUT_OF_MEMORY_FILE, sandbox->attempt);
    if (scan_is_true(scan_get(ending, "outOfMemory")) ||
        (provider && provider->ran_out_of_memory && provider->ran_out_of_memory(sandbox)))
        file_write(verdict, NO_SLICE);
    return access(verdict, F_OK) == 0;
}

/* The kernel's kill explains an end by SIGKILL, also as a shell passes that on. For any other failure it is a hint. */
static void consider_memory(const struct sandbox *sandbox, struct verdict *verdict)
{
    uint64_t code = scan_number(scan_get(verdict->ending, "exitCode"));
    bool was_killed =
        strcmp(verdict->reason, "killed") == 0 || strcmp(verdict->reason, "lost") == 0 || code == 128 + SIGKILL;
    if (!(was_killed || (code && strcmp(verdict->reason, "exited") == 0)) ||
        !has_met_memory_limit(sandbox, verdict->ending))
        return;
    BUFFER_AUTO struct buffer last = { 0 }, detail = { 0 };
    output_read_end(sandbox, LAST_OUTPUT_SIZE, &last);
    buffer_format(&detail, "%s%s", was_killed ? "out of memory" : "one of its processes ran out of memory",
                  last.size ? "; its last output was: " : "");
    buffer_append(&detail, buffer_slice(&last));
    verdict->reason = was_killed ? "out_of_memory" : verdict->reason;
    verdict->detail = (struct slice){ arena_text(sandbox->arena, buffer_slice(&detail)), detail.size };
}

bool report_end(const struct subject *subject)
{
    const struct sandbox *sandbox = &subject->sandbox;
    struct json ending = sandbox_read_ending(sandbox);
    struct verdict verdict = { scan_text(scan_get(ending, "reason"), sandbox->arena),
                               scan_string(scan_get(ending, "detail"), sandbox->arena), ending };
    if (ending.kind)
        consider_memory(sandbox, &verdict);
    else
        verdict = (struct verdict){
            "lost", SLICE("its monitor is gone and left no result: it was killed, or the machine restarted")
        };
    return conclude(subject, &verdict, true);
}

bool subject_clear(const struct subject *subject, bool has_ended)
{
    /* Left from an end that could not be stored, or that a kill made the last after all. */
    const char *trouble =
        has_ended && sync_has_run(&subject->sandbox) ? sync_conclude(subject, SYNC_KEEP).remark : NULL;
    if (trouble && sync_has_run(&subject->sandbox))
        return fail(&subject->job->error, STATUS_FAILED, "sandbox %s: %s", subject->sandbox.id, trouble);
    return sandbox_clear(&subject->sandbox, &subject->job->error);
}

/* Destroying a hosted sandbox can work while fetching from it does not. The sweep goes on trying, for a time. */
static bool is_reprieved(const struct sandbox *sandbox)
{
    const char *path = SANDBOX_PATH(sandbox, REPRIEVE_FILE);
    struct stat status;
    return holds_work_elsewhere(sandbox) &&
           (stat(path, &status) < 0 ? file_write(path, NO_SLICE) : time(NULL) < status.st_mtime + UNSAVED_WORK_SECONDS);
}

bool subject_remove(struct subject subject)
{
    subject.sandbox = sandbox_latest(subject.sandbox);
    const char *trouble = sync_has_run(&subject.sandbox) && sandbox_kill(&subject.sandbox, &subject.job->error)
                              ? sync_conclude(&subject, SYNC_KEEP).remark
                              : NULL;
    if (trouble && is_reprieved(&subject.sandbox))
        return fail(&subject.job->error, STATUS_FAILED, "sandbox %s: %s", subject.sandbox.id, trouble);
    output_discard_kept(&subject.sandbox);
    return actor_sleep(subject.job, 0) && sandbox_remove(&subject.sandbox, &subject.job->error);
}
