#include "providers/sync/run.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/actor_state.h"
#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/spelling.h"

#define RUN_FILE "run"
#define BEGUN_FILE "begun" /* In an attempt's files: what workspace.begin gave for SYNC_ARCHIVES. */
#define UPPER_DIRECTORY "upper"
#define COPY_DIRECTORY "files"

enum {
    ABSENCE_PATIENCE_MS = 30000,
    RETRY_MS = 100,
    LOCK_RETRY_MS = 2,
};

/* By enum sync_form, as workspace.begin calls them. */
static const char *const form_names[] = { "overlay", "copy", "tar" };

static const char *path_in(const struct run *run, const char *name)
{
    return arena_format(&run->job->arena, "%s/%s", run->directory, name);
}

bool sync_has_run(const struct sandbox *sandbox)
{
    return access(SANDBOX_PATH(sandbox, RUN_DIRECTORY "/" RUN_FILE), F_OK) == 0;
}

bool run_open(struct run *run, const struct subject *subject)
{
    struct actor_job *job = subject->job;
    *run = (struct run){ subject, job, SANDBOX_PATH(&subject->sandbox, RUN_DIRECTORY) };
    run->lock = open(run->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (run->lock >= 0 && flock(run->lock, LOCK_EX | LOCK_NB) < 0)
        if (!actor_sleep(job, LOCK_RETRY_MS))
            return false;
    struct json record = file_read_json(path_in(run, RUN_FILE), &job->arena);
    run->workspace = scan_text(scan_get(record, "workspace"), &job->arena);
    run->branch = scan_text(scan_get(record, "branch"), &job->arena);
    while (run->form < SYNC_ARCHIVES && !scan_string_is(scan_get(record, "as"), slice_of(form_names[run->form])))
        run->form++;
    return record.kind ||
           fail(&job->error, STATUS_WRONG_STATE, "the sandbox has no workspace; give it one with --workspace");
}

void run_close(struct run *run)
{
    if (run->job)
        descriptor_close(&run->lock);
}

bool run_call(const struct run *run, const char *method, struct slice more, struct json *result)
{
    struct actor_job *job = run->job;
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "workspace", run->workspace);
    emit_text(&params, "branch", run->branch);
    buffer_append(&params, more);
    emit_close(&params, '}');
    for (uint64_t until_ms = 0; !actor_ask(job, method, buffer_slice(&params), result);) {
        until_ms = job->error.status == STATUS_TIMED_OUT ? 0 : until_ms ?: clock_steady_ms() + ABSENCE_PATIENCE_MS;
        if (until_ms &&
            (job->error.status != STATUS_UNAVAILABLE || !clock_left_ms(until_ms) || !actor_sleep(job, RETRY_MS)))
            return false;
    }
    return true;
}

/* With the sandbox's files as the source. */
static bool call_with_files(const struct run *run, const char *method, struct slice more, struct json *result)
{
    /* Saving is a call of its own here, since one that then fails would have moved the branch without the mark. */
    if (run->form == SYNC_ARCHIVES && archives_are_marked(run))
        return archives_save(run, result) &&
               (strcmp(method, "workspace.save") == 0 || run_call(run, method, more, result));
    const char *source = path_in(run, run->form == SYNC_OVERLAY ? UPPER_DIRECTORY : COPY_DIRECTORY);
    BUFFER_AUTO struct buffer params = { 0 };
    buffer_append(&params, more);
    /* It is missing if the run never got as far as a sandbox. */
    if (run->form != SYNC_ARCHIVES && access(source, F_OK) == 0) {
        buffer_format(&params, ",\"%s\":", run->form == SYNC_OVERLAY ? "upper" : "directory");
        emit_spelled(&params, NULL, slice_of(source));
    }
    return run_call(run, method, buffer_slice(&params), result);
}

/* Synced, since after a crash it is all that leads to the agent's work. */
static bool record_run(const struct launch *launch, enum sync_form form, struct error *error)
{
    const char *path = SANDBOX_PATH(launch->sandbox, RUN_DIRECTORY);
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    emit_text(&record, "workspace", launch->plan->workspace.name);
    emit_text(&record, "branch",
              plan_branch_name(slice_of(launch->order->name), slice_of(launch->sandbox->id), launch->arena));
    emit_text(&record, "as", form_names[form]);
    emit_close(&record, '}');
    DESCRIPTOR_AUTO int directory = directory_make(path, error) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return directory >= 0 && file_replace(directory, RUN_FILE, buffer_slice(&record), error);
}

static bool begin(const struct run *run, const struct order *order, struct words skills, struct json *begun)
{
    const struct workspace_use *use = &order->plan.workspace;
    struct arena *arena = &run->job->arena;
    BUFFER_AUTO struct buffer more = { 0 };
    buffer_format(&more, ",\"as\":\"%s\",\"injected\":[", form_names[run->form]);
    for (size_t index = 0; index < skills.count; index++)
        emit_text(&more, NULL, arena_format(arena, "skills/%s", skills.items[index]));
    emit_close(&more, ']');
    emit_text(&more, "agent", arena_format(arena, "%s/%s", order->session_id, order->name));
    emit_text(&more, "path", use->path);
    emit_text(&more, "ref", use->ref);
    emit_text(&more, "mode", use->mode);
    emit_text(&more, "resolution", use->resolution);
    emit_boolean(&more, "deleteMissing", number_or(use->deletes_missing, true));
    if (run->form == SYNC_COPY)
        emit_spelled(&more, "directory", slice_of(path_in(run, COPY_DIRECTORY)));
    return run_call(run, "workspace.begin", buffer_slice(&more), begun) ||
           fail_within(&run->job->error, "workspace '%s'", use->name);
}

static struct subject subject_of(const struct sandbox *sandbox, const struct order *order)
{
    return (struct subject){ order->job, order->session_id, order->name, *sandbox };
}

static bool prepare(struct launch *launch, const struct subject *subject, struct words skills)
{
    struct error *error = &subject->job->error;
    RUN_AUTO struct run run = { 0 };
    struct json begun;
    if ((!sync_has_run(launch->sandbox) && !record_run(launch, launch->order->provider->sync_form(launch), error)) ||
        !run_open(&run, subject))
        return false;
    launch->awaits_files = run.form == SYNC_ARCHIVES;
    /* Beginning comes first even then, so that no container is made for a workspace that is missing or locked. */
    if (!begin(&run, launch->order, skills, &begun))
        return false;
    if (launch->awaits_files)
        return file_write(arena_format(launch->arena, "%s/" BEGUN_FILE, launch->files), begun.text) ||
               fail_errno(error, "cannot prepare the sandbox");
    launch->workspace = path_in(&run, run.form == SYNC_OVERLAY ? UPPER_DIRECTORY : COPY_DIRECTORY);
    SCAN_EACH (entry, scan_get(begun, "lower"))
        words_add(&launch->workspace_layers, spelling_read(entry.value, launch->arena).data, launch->arena);
    return directory_make_shared(launch->workspace, error);
}

bool sync_prepare(struct launch *launch, struct words skills, struct error *error)
{
    struct subject subject = subject_of(launch->sandbox, launch->order);
    if (!launch->plan->workspace.name || prepare(launch, &subject, skills))
        return true;
    *error = subject.job->error;
    return false;
}

static bool fill(const struct subject *subject)
{
    const struct sandbox *sandbox = &subject->sandbox;
    struct json begun =
        file_read_json(SANDBOX_PATH(sandbox, FILES_DIRECTORY "/" BEGUN_FILE, sandbox->attempt), sandbox->arena);
    CONDUIT_AUTO struct conduit conduit = conduit_on(-1, -1, -1);
    RUN_AUTO struct run run = { 0 };
    if (!begun.kind)
        return true;
    if (!run_open(&run, subject))
        return false;
    if (!archives_are_marked(&run) && !(archives_clear(&run) && archives_apply(&run, begun) &&
                                        archives_apply(&run, scan_get(begun, "saved")) && archives_mark(&run)))
        return fail_within(&run.job->error, "cannot put the workspace into the sandbox");
    archives_discard(&run, begun);
    archives_discard(&run, scan_get(begun, "saved"));
    return sandbox_request(sandbox, SLICE("{\"do\":\"go\"}"), -1, &conduit, &run.job->error) &&
           conduit_receive(&conduit, &run.job->error);
}

bool sync_fill(const struct sandbox *sandbox, const struct order *order, struct error *error)
{
    struct subject subject = subject_of(sandbox, order);
    /* A supervisor that has ended has left its own reason. */
    if (!order->plan.workspace.name || fill(&subject) || sandbox_await_end(sandbox, RETRY_MS))
        return true;
    *error = subject.job->error;
    return false;
}

bool sync_publish(const struct subject *subject, struct slice more, struct json *result)
{
    RUN_AUTO struct run run = { 0 };
    return run_open(&run, subject) && call_with_files(&run, "workspace.publish", more, result);
}

bool sync_pull(const struct subject *subject, struct slice more, struct json *result)
{
    RUN_AUTO struct run run = { 0 };
    struct json pulled;
    if (!run_open(&run, subject) || !call_with_files(&run, "workspace.pull", more, result))
        return false;
    struct json offer = scan_get(*result, "offer");
    /* Through the supervisor in every form: an overlay may not be written to from below. */
    bool is_applied =
        !offer.kind ||
        (archives_apply(&run, *result) &&
         run_call(&run, "workspace.pulled",
                  slice_of(arena_format(&run.job->arena, ",\"offer\":%.*s", SLICE_ARGS(offer.text))), &pulled) &&
         (run.form != SYNC_ARCHIVES || archives_save(&run, &pulled)));
    archives_discard(&run, *result);
    return is_applied;
}

static struct sync_outcome describe(const struct run *run, enum sync_step step, struct json result)
{
    struct arena *arena = &run->job->arena;
    if (step == SYNC_SAVE || scan_is_true(scan_get(result, "merged")))
        return (struct sync_outcome){ 0 };
    const char *place = arena_format(arena, "its work is on branch %s of workspace %s", run->branch, run->workspace);
    if (step == SYNC_KEEP)
        return (struct sync_outcome){ place };
    struct entries conflicts = scan_entries(scan_get(result, "conflicts"));
    uint64_t count = scan_number(scan_get(result, "conflictCount"));
    scan_next_entry(&conflicts);
    return (struct sync_outcome){
        arena_format(arena, "conflict in %.200s%s; %s", scan_text(scan_get(conflicts.value, "path"), arena),
                     count > 1 ? arena_format(arena, " and %ju more", (uintmax_t)count - 1) : "", place),
        true
    };
}

/* Notices can be long, and an event keeps only so much, so each has its own. */
static void note(const struct run *run, const char *type, struct json result)
{
    const struct subject *subject = run->subject;
    BUFFER_AUTO struct buffer data = { 0 };
    emit_open(&data, NULL, '{');
    emit_text(&data, "workspace", run->workspace);
    emit_text(&data, "branch", run->branch);
    const char *const keys[] = { "merged", "files", "bytes", "applied", "conflictCount", "noticeCount" };
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        if (scan_get(result, keys[index]).kind)
            emit_raw(&data, keys[index], scan_get(result, keys[index]).text);
    emit_close(&data, '}');
    SCAN_EACH (entry, scan_get(result, "notices"))
        actor_note(run->job, subject->session_id, subject->name, "workspace.skipped", entry.value.text);
    actor_note(run->job, subject->session_id, subject->name, type, buffer_slice(&data));
}

/* After a call with the files has failed: whether that is because they have gone for good, with the sandbox. */
static bool has_lost_files(const struct run *run, bool was_marked)
{
    return was_marked && !archives_are_marked(run);
}

/* A merge that cannot be made, as when a lock outlasts its wait, still has to end the run. */
static bool finish(const struct run *run, enum sync_step step, struct json *result, const char **trouble)
{
    bool was_marked = archives_are_marked(run);
    if (call_with_files(run, "workspace.finish", step == SYNC_MERGE ? NO_SLICE : SLICE(",\"merge\":false"), result))
        return true;
    if (step == SYNC_KEEP && has_lost_files(run, was_marked))
        return call_with_files(run, "workspace.finish", SLICE(",\"merge\":false"), result);
    *trouble = arena_text(&run->job->arena, slice_of(run->job->error.text));
    return step == SYNC_MERGE && run->job->error.status != STATUS_UNAVAILABLE &&
           call_with_files(run, "workspace.finish", SLICE(",\"merge\":false"), result);
}

struct sync_outcome sync_conclude(const struct subject *subject, enum sync_step step)
{
    struct actor_job *job = subject->job;
    RUN_AUTO struct run run = { 0 };
    struct json result;
    const char *trouble = NULL;
    bool ends = step >= SYNC_KEEP;
    if (!run_open(&run, subject))
        return (struct sync_outcome){ 0 };
    bool was_marked = archives_are_marked(&run);
    bool is_stored = ends ? finish(&run, step, &result, &trouble)
                     : step == SYNC_SAVE
                         ? call_with_files(&run, "workspace.save", NO_SLICE, &result)
                         : call_with_files(&run, "workspace.publish", SLICE(",\"merge\":true"), &result);
    /* The next attempt goes on from the last save. */
    if (step == SYNC_SAVE && has_lost_files(&run, was_marked))
        return (struct sync_outcome){ 0 };
    /* With the workspace or the run gone, there is nowhere to store anything. Otherwise the sweep tries again. */
    bool is_gone = !is_stored && job->error.status == STATUS_NOT_FOUND;
    if (!is_stored)
        trouble = arena_format(&job->arena, "its work is not stored%s: %s", is_gone ? "" : " yet", job->error.text);
    else
        note(&run, ends ? "workspace.finished" : "workspace.saved", result);
    if (ends && (is_stored || is_gone) && unlink(path_in(&run, RUN_FILE)) == 0)
        rename(run.directory,
               SANDBOX_PATH(&subject->sandbox, FILES_DIRECTORY "/" RUN_DIRECTORY, subject->sandbox.attempt));
    if (is_stored && trouble)
        trouble = arena_format(&job->arena, "%s; its work is on branch %s of workspace %s", trouble, run.branch,
                               run.workspace);
    return trouble ? (struct sync_outcome){ trouble, true } : describe(&run, step, result);
}
