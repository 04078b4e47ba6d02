#include "providers/provider_actor.h"

#include "common/clock.h"
#include "common/emit.h"
#include "providers/launch.h"
#include "providers/operations/operation.h"
#include "providers/output.h"
#include "providers/services/jobs.h"
#include "providers/skills/skills.h"
#include "providers/sweep.h"
#include "providers/sync/sync.h"
#include "providers/transfer_jobs.h"
#include "providers/watch.h"

enum {
    RESTART_FIRST_MS = 100,
    RESTART_MAX_MS = 5000,
    LOOK_MAX_MS = 50,
    EXIT_EXPECTED_MS = 200,
};

static uint64_t number_of(const struct actor_job *job, const char *key)
{
    return scan_number(scan_get(job->params, key));
}

/* True if it runs, now or since an earlier actor started it. */
static bool start_attempt(const struct subject *subject, struct json start, struct error *error)
{
    struct actor_job *job = subject->job;
    struct arena *arena = &job->arena;
    struct order order = { .session_id = subject->session_id,
                           .name = subject->name,
                           .token = scan_text(scan_get(start, "token"), arena),
                           .url = scan_text(scan_get(start, "url"), arena),
                           .log_bytes = scan_number(scan_get(start, "logBytes")),
                           .deadline_ms = scan_number(scan_get(start, "deadline")),
                           .idle_ms = number_of(job, "idleMs"),
                           .refuses_links = subject->sandbox.attempt > 1 || scan_is_true(scan_get(start, "isSubAgent")),
                           .job = job };
    order.public_url = scan_get(start, "publicUrl").kind ? scan_text(scan_get(start, "publicUrl"), arena) : NULL;
    return plan_read(scan_get(start, "plan"), &order.plan, arena, error) &&
           (order.provider = provider_choose(scan_text(scan_get(start, "provider"), arena), &order.plan, error)) &&
           sandbox_start(&subject->sandbox, &order, error) &&
           sandbox_check_started(&subject->sandbox, order.provider, error);
}

/* After a failure the next attempt waits, longer each time. After a restore there is nothing to wait for. */
static uint64_t pause_before(struct sandbox attempt)
{
    if (--attempt.attempt == 0 || scan_string_is(scan_get(sandbox_read_ending(&attempt), "reason"), SLICE("restored")))
        return 0;
    return lesser((uint64_t)RESTART_FIRST_MS << lesser(attempt.attempt - 1, 16), RESTART_MAX_MS);
}

static bool see_through(const struct subject *subject)
{
    struct actor_job *job = subject->job;
    struct json start = scan_get(job->params, "start");
    if (start.kind && !actor_sleep(job, pause_before(subject->sandbox)))
        return false;
    struct error failure;
    bool runs = !start.kind || start_attempt(subject, start, &failure);
    /* An actor that is on its way out leaves a half-started sandbox to the next one. */
    if (!actor_sleep(job, 0))
        return false;
    if (!runs) {
        sandbox_control(&subject->sandbox, CONTROL_KILL);
        return report_start_failure(subject, &failure);
    }
    return (!start.kind || report(subject, "actor.sandboxStarted", NO_SLICE)) &&
           watch_until_end(subject, number_of(job, "idleMs")) && report_end(subject);
}

static bool run_attempt(struct actor_job *job)
{
    struct subject subject;
    struct json known = { 0 };
    if (!subject_read(job, &subject) || !see_through(&subject) ||
        (sync_has_run(&subject.sandbox) && !report_ask(&subject, "actor.sandboxKnown", NO_SLICE, &known)))
        return false;
    return subject_clear(&subject, scan_is_true(scan_get(known, "hasEnded")) &&
                                       scan_number(scan_get(known, "attempt")) == subject.sandbox.attempt);
}

/* The agent has reported its result and may go on running, but whoever waits for it wants its work too. */
static bool run_settle(struct actor_job *job)
{
    struct subject subject;
    BUFFER_AUTO struct buffer more = { 0 };
    if (!subject_read(job, &subject))
        return false;
    /* Most agents exit at once, and their end then does all this in one step. */
    if (sandbox_await_end(&subject.sandbox, EXIT_EXPECTED_MS))
        return true;
    struct sync_outcome outcome =
        sync_conclude(&subject, scan_is_true(scan_get(job->params, "merges")) ? SYNC_MERGE_LIVE : SYNC_SAVE);
    if (sandbox_await_end(&subject.sandbox, 0))
        return true;
    buffer_append_text(&more, ",\"mergeFailure\":");
    emit_text(&more, NULL, outcome.is_failure ? outcome.remark : NULL);
    return report(&subject, "actor.sandboxSettled", buffer_slice(&more));
}

static bool run_stop(struct actor_job *job)
{
    struct subject subject;
    struct json reason = scan_get(job->params, "reason");
    if (!subject_read(job, &subject))
        return false;
    sandbox_control(&subject.sandbox, scan_string_is(reason, SLICE("cancelled")) ? CONTROL_CANCEL
                                      : scan_string_is(reason, SLICE("idle"))    ? CONTROL_IDLE
                                                                                 : CONTROL_KILL);
    return true;
}

static bool run_logs(struct actor_job *job)
{
    struct subject subject;
    if (!subject_read(job, &subject) ||
        (scan_is_true(scan_get(job->params, "isKept")) && !output_check_kept(&subject.sandbox, &job->error)))
        return false;
    bool has_ended = scan_is_true(scan_get(job->params, "hasEnded"));
    uint64_t first = number_of(job, "offset"), offset = first, until_ms = clock_steady_ms() + number_of(job, "wait");
    output_sync(&subject.sandbox);
    emit_open(&job->result, "pieces", '[');
    for (uint64_t pause_ms = 1;; pause_ms = lesser(2 * pause_ms, LOOK_MAX_MS)) {
        if (!output_read(&subject.sandbox, &offset, &job->result, &job->error))
            return false;
        if (offset > first || has_ended || clock_steady_ms() >= until_ms)
            break;
        /* Only the broker knows whether another attempt follows, so once this one is over the caller asks again. */
        if (sandbox_await_end(&subject.sandbox, (int)pause_ms))
            until_ms = 0;
        if (!actor_sleep(job, until_ms ? 0 : 5))
            return false;
    }
    emit_close(&job->result, ']');
    emit_number(&job->result, "offset", offset);
    emit_boolean(&job->result, "ended", has_ended && offset == first);
    return true;
}

static bool run_remove(struct actor_job *job)
{
    struct subject subject;
    return subject_read(job, &subject) && subject_remove(subject);
}

static const struct actor_method life_jobs[] = {
    { "provider.run", run_attempt },   { "provider.stop", run_stop },
    { "provider.logs", run_logs },     { "provider.remove", run_remove },
    { "provider.sweep", run_sweep },   { "provider.operate", run_operation },
    { "provider.settle", run_settle }, { 0 },
};

const struct actor_kind provider_actor = { "provider", (const struct actor_method *const[]){
                                                           life_jobs, transfer_jobs, skill_jobs, service_jobs, NULL } };
