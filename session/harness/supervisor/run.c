/* A run's life: beginning, ending, and ending those that a crash left behind. */
#include "session/harness/supervisor/run.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "common/actor_state.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/log.h"
#include "session/harness/tools/workspace.h"

#define RUNS_SPACE "@runs"

/* The runs that this process is working on. */
static struct link live_runs = { &live_runs, &live_runs };
static pthread_mutex_t live_runs_lock = PTHREAD_MUTEX_INITIALIZER;

const char *run_new_id(struct arena *arena)
{
    char time[16] = { 0 }, *at = time + sizeof time - 1, random[7];
    for (uint64_t left_ms = clock_wall_ms(); left_ms; left_ms /= 36)
        *--at = "0123456789abcdefghijklmnopqrstuvwxyz"[left_ms % 36];
    random_hex(random, sizeof random - 1);
    return arena_format(arena, "run_%s_%s", at, random);
}

const char *run_id(const struct run *run)
{
    return run->plan.id;
}

const char *run_checkpoint(const struct run *run)
{
    return run->checkpoint;
}

void run_cancel(struct run *run)
{
    eventfd_write(run->stop, 1);
}

int run_cancelled(const struct run *run)
{
    return run->cancelled;
}

void run_tell(const struct run *run, const char *type, const char *label, const char *detail)
{
    if (run->plan.on_event)
        run->plan.on_event(run->plan.context, &(struct run_event){ type, label, detail });
}

int descriptor_either(int first, int second)
{
    int either = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = { EPOLLIN };
    if (epoll_ctl(either, EPOLL_CTL_ADD, first, &readable) || epoll_ctl(either, EPOLL_CTL_ADD, second, &readable))
        descriptor_close(&either);
    return either;
}

/* False if a run of that id is live. */
static bool enlist(struct run *run)
{
    bool is_taken = false;
    pthread_mutex_lock(&live_runs_lock);
    LIST_EACH (struct run, other, &live_runs, live)
        is_taken |= strcmp(run_id(other), run_id(run)) == 0;
    if (!is_taken)
        list_append(&live_runs, &run->live);
    pthread_mutex_unlock(&live_runs_lock);
    return !is_taken;
}

/* It counts as ended until it has been stored. */
static struct run *run_new(struct actor_job *job, const struct run_plan *plan, const char *agent)
{
    struct run *run = memory_zeroed(sizeof *run);
    *run =
        (struct run){ .job = job, .plan = *plan, .agent = agent, .stop = eventfd(0, EFD_CLOEXEC), .has_ended = true };
    struct run_plan *own = &run->plan;
    own->input = NO_SLICE;
    own->id = own->id ?: run_new_id(&run->arena);
    own->workspace = own->workspace ?: RUNS_WORKSPACE;
    own->project = own->project ?: own->workspace;
    run->started_at = clock_stamp(clock_wall_ms());
    const char **texts[] = {
        &own->model, &own->session_id, &own->id, &own->workspace, &own->project, &run->started_at
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        *texts[index] = *texts[index] ? arena_text(&run->arena, slice_of(*texts[index])) : NULL;
    run->cancelled = descriptor_either(run->stop, job->cancelled);
    return run;
}

bool run_remember(const struct run *run, struct actor_job *job, uint64_t question_id)
{
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    emit_text(&record, "agent", run->agent);
    emit_text(&record, "workspace", run->plan.workspace);
    emit_boolean(&record, "isPublic", run->plan.is_public);
    emit_string_if(&record, "sessionId", slice_of(run->plan.session_id));
    emit_number_if(&record, "question", question_id);
    emit_close(&record, '}');
    return state_set(job, RUNS_SPACE, slice_of(run_id(run)), buffer_slice(&record), ANY_VERSION);
}

static bool forget(const struct run *run, struct actor_job *job)
{
    return state_delete(job, RUNS_SPACE, slice_of(run_id(run)), ANY_VERSION);
}

static bool audit_text(struct run *run, const char *action, const char *key, const char *text, struct error *error)
{
    BUFFER_AUTO struct buffer metadata = { 0 };
    emit_open(&metadata, NULL, '{');
    emit_text(&metadata, key, text);
    emit_close(&metadata, '}');
    return run_audit(run, action, buffer_slice(&metadata), error);
}

/* Of the workspace that tools change. */
static bool make_checkpoint(struct run *run, struct actor_job *job)
{
    BUFFER_AUTO struct buffer params = { 0 };
    struct json made;
    emit_text(&params, "label", arena_format(&job->arena, "agent:%s:run:%s:before", run->agent, run_id(run)));
    emit_boolean(&params, "automatic", true);
    if (!workspace_ask(job, run->plan.project, "workspace.checkpoint", buffer_slice(&params), &made))
        return false;
    run->checkpoint = scan_text(scan_get(made, "ref"), &run->arena);
    return audit_text(run, "run.checkpoint", "checkpoint", run->checkpoint, &job->error);
}

static bool check_start(struct run *run, struct actor_job *job)
{
    struct toolbox *box = run->plan.toolbox;
    if (run->cancelled < 0)
        return fail_errno(&job->error, "cannot begin a run");
    if (!enlist(run))
        return fail(&job->error, STATUS_WRONG_STATE, "the run %s is going on already", run_id(run));
    return !run->plan.session_id || box->has_lineage ||
           toolbox_join(box, job, run->plan.session_id, &(struct json){ 0 });
}

static bool start(struct run *run, struct actor_job *job, struct slice input)
{
    if (!check_start(run, job) || !run_remember(run, job, 0))
        return false;
    run->has_ended = false;
    if (!run_write_start(run, job) || !run_audit(run, "run.started", NO_SLICE, &job->error))
        return false;
    run_tell(run, "state", "run.started", run_id(run));
    if (!make_checkpoint(run, job) || !run_write_input(run, job, input))
        return false;
    run_tell(run, "checkpoint", "checkpoint.created", run->checkpoint);
    return true;
}

struct run *run_begin(struct actor_job *job, const struct run_plan *plan)
{
    SUBJOB_AUTO struct actor_job own = subjob_of(job, job->cancelled);
    struct run *run = run_new(job, plan, plan->toolbox->agent);
    if (start(run, &own, plan->input))
        return run;
    job->error = own.error;
    run_fail(run, &own.error);
    run_free(run);
    return NULL;
}

bool run_finish(struct run *run, struct slice text, struct slice metadata, struct error *error)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, run->cancelled);
    if (run->has_ended)
        return fail(error, STATUS_WRONG_STATE, "the run has ended");
    if (!run_write_result(run, &job, text, metadata)) {
        run_fail(run, &job.error);
        return subjob_fail(&job, error);
    }
    run->has_ended = true;
    if (!run_audit(run, "run.completed", NO_SLICE, &job.error) || !forget(run, &job))
        log_warning("the run %s has completed, but: %s", run_id(run), job.error.text);
    run_tell(run, "state", "run.completed", run_id(run));
    return true;
}

/* If that cannot be stored, the run stays remembered, and the next recovery sees to it. */
void run_fail(struct run *run, const struct error *cause)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, run->cancelled);
    if (run->has_ended)
        return;
    run->has_ended = true;
    bool is_audited = audit_text(run, "run.failed", "reason", status_reason(cause->status), &job.error);
    if (is_audited && run_write_failure(run, &job, cause->text))
        forget(run, &job);
    run_tell(run, "state", "run.failed", cause->text);
}

void run_free(struct run *run)
{
    if (!run)
        return;
    run_fail(run, &(struct error){ STATUS_INTERRUPTED, "the run was given up" });
    pthread_mutex_lock(&live_runs_lock);
    list_remove(&run->live);
    pthread_mutex_unlock(&live_runs_lock);
    descriptor_close(&run->cancelled);
    descriptor_close(&run->stop);
    buffer_fini(&run->trail);
    arena_fini(&run->arena);
    free(run);
}

static const char *text_or_null(struct json object, const char *key, struct arena *arena)
{
    return scan_get(object, key).kind == KIND_STRING ? scan_text(scan_get(object, key), arena) : NULL;
}

/* The crash may have come before the first state was written, or after the last. */
static void end_orphan(struct run *run, struct actor_job *job, uint64_t question_id)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json state;
    if (question_id)
        actor_ask_for(job, session_caller(run->plan.session_id, &job->arena), "question.withdraw",
                      slice_of(arena_format(&job->arena, "{\"id\":%ju}", (uintmax_t)question_id)), &state);
    if (!workspace_read_whole(job, run->plan.workspace, run_path(run, "state.json", &job->arena), &text) &&
        job->error.status == STATUS_UNAVAILABLE)
        return;
    scan_document(buffer_slice(&text), &state);
    run->plan.model = text_or_null(state, "modelId", &run->arena);
    run->checkpoint = text_or_null(state, "checkpoint", &run->arena);
    run->started_at = text_or_null(state, "startedAt", &run->arena);
    run->has_ended = !scan_string_is(scan_get(state, "status"), SLICE("running"));
    if (run->has_ended)
        forget(run, job);
    run_fail(run, &(struct error){ STATUS_INTERRUPTED, "the harness stopped while the run was going on" });
}

bool runs_recover(struct actor_job *job)
{
    struct json records;
    if (!state_list(job, RUNS_SPACE, NO_SLICE, &records) || (scan_count(records) && !workspace_await_actor(job)))
        return false;
    SCAN_EACH (entry, records) {
        SUBJOB_AUTO struct actor_job own = subjob_of(job, job->cancelled);
        struct json record = scan_get(entry.value, "value");
        struct run_plan plan = { .id = text_or_null(entry.value, "key", &own.arena),
                                 .session_id = text_or_null(record, "sessionId", &own.arena),
                                 .workspace = text_or_null(record, "workspace", &own.arena),
                                 .is_public = scan_is_true(scan_get(record, "isPublic")) };
        struct run *run = run_new(job, &plan, scan_text(scan_get(record, "agent"), &own.arena));
        if (enlist(run))
            end_orphan(run, &own, scan_number(scan_get(record, "question")));
        run_free(run);
    }
    return true;
}
