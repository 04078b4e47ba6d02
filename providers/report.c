#include "providers/report.h"

#include <unistd.h>

#include "common/emit.h"
#include "common/file.h"
#include "common/log.h"
#include "providers/output.h"

/* Releasing destroys the evidence, so this is made first. */
#define OUT_OF_MEMORY_FILE "out-of-memory.%u"

enum {
    LAST_OUTPUT_SIZE = 400,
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

/* What cannot be released now is left to the sweep, and must not keep anyone waiting. */
static bool release_and_report(const struct subject *subject, struct json ending, const char *reason,
                               struct slice detail)
{
    struct error error;
    if (!sandbox_release(&subject->sandbox, &error) && actor_sleep(subject->job, 0))
        log_warning("sandbox %s: %s", subject->sandbox.id, error.text);
    BUFFER_AUTO struct buffer more = { 0 };
    buffer_format(&more, ",\"reason\":\"%s\"", reason);
    emit_string_if(&more, "detail", detail);
    emit_raw(&more, "exitCode", scan_get(ending, "exitCode").text);
    emit_raw(&more, "signal", scan_get(ending, "signal").text);
    return report(subject, "actor.sandboxEnded", buffer_slice(&more));
}

bool report_start_failure(const struct subject *subject, const struct error *failure)
{
    return release_and_report(subject, (struct json){ 0 },
                              failure->status == STATUS_UNSUPPORTED ? "unsupported" : "spawn_failed",
                              slice_of(failure->text));
}

static bool ran_out_of_memory(const struct sandbox *sandbox, struct json ending, const char *reason)
{
    const struct provider *provider = sandbox_provider(sandbox);
    const char *verdict = SANDBOX_PATH(sandbox, OUT_OF_MEMORY_FILE, sandbox->attempt);
    bool has_failed = strcmp(reason, "killed") == 0 || strcmp(reason, "lost") == 0 ||
                      (strcmp(reason, "exited") == 0 && scan_number(scan_get(ending, "exitCode")));
    if (has_failed && (scan_is_true(scan_get(ending, "outOfMemory")) ||
                       (provider && provider->ran_out_of_memory && provider->ran_out_of_memory(sandbox))))
        file_write(verdict, NO_SLICE);
    return access(verdict, F_OK) == 0;
}

bool report_end(const struct subject *subject)
{
    const struct sandbox *sandbox = &subject->sandbox;
    struct json ending = sandbox_read_ending(sandbox);
    if (!ending.kind)
        return release_and_report(
            subject, ending, "lost",
            SLICE("its monitor is gone and left no result: it was killed, or the machine restarted"));
    const char *reason = scan_text(scan_get(ending, "reason"), sandbox->arena);
    if (!ran_out_of_memory(sandbox, ending, reason))
        return release_and_report(subject, ending, reason, scan_string(scan_get(ending, "detail"), sandbox->arena));
    BUFFER_AUTO struct buffer last = { 0 }, detail = { 0 };
    output_read_end(sandbox, LAST_OUTPUT_SIZE, &last);
    buffer_append_text(&detail, last.size ? "out of memory; its last output was: " : "out of memory");
    buffer_append(&detail, buffer_slice(&last));
    return release_and_report(subject, ending, "out_of_memory", buffer_slice(&detail));
}
