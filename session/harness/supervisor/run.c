/* A run's life: beginning and ending. */
#include "session/harness/supervisor/run.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/log.h"
#include "session/harness/tools/workspace.h"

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

bool run_enlist(struct run *run)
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

struct run *run_new(struct actor_job *job, const struct run_plan *plan, const char *agent)
{
    struct run *run = memory_zeroed(sizeof *run);
    *run = (struct run){ .job = job, .plan = *plan, .agent = agent, .has_ended = true };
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
    run->cancelled = fcntl(job->cancelled, F_DUPFD_CLOEXEC, 0);
    return run;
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
    if (!run_enlist(run))
        return fail(&job->error, STATUS_WRONG_STATE, "the run %s is going on already", run_id(run));
    return !run->plan.session_id || box->has_lineage ||
           toolbox_join(box, job, run->plan.session_id, &(struct json){ 0 });
}

static bool start(struct run *run, struct actor_job *job, struct slice input)
{
    if (!check_start(run, job) || !run_remember(run, job))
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
    runs_prune(run);
    if (!run_write_result(run, &job, text, metadata)) {
        run_fail(run, &job.error);
        return subjob_fail(&job, error);
    }
    run->has_ended = true;
    if (!run_audit(run, "run.completed", NO_SLICE, &job.error) || !run_forget(run, &job))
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
    runs_prune(run);
    bool is_audited = audit_text(run, "run.failed", "reason", status_reason(cause->status), &job.error);
    if (is_audited && run_write_failure(run, &job, cause->text))
        run_forget(run, &job);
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
    buffer_fini(&run->trail);
    buffer_fini(&run->undo);
    arena_fini(&run->arena);
    free(run);
}
