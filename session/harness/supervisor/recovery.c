/* Ending the runs that a crash left behind. While a run goes on, the store has a record of what that would take. */
#include "common/actor_state.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/workspace.h"

/* Brokers that share a store share these records. One on its own has no name. */
static const char *own_node(struct actor_job *job)
{
    return scan_text(scan_get(job->params, "node"), &job->arena);
}

static bool store(const struct run *run, struct actor_job *job, struct number if_version)
{
    BUFFER_AUTO struct buffer record = { 0 };
    emit_open(&record, NULL, '{');
    emit_text(&record, "node", own_node(job));
    emit_text(&record, "agent", run->agent);
    emit_text(&record, "workspace", run->plan.workspace);
    emit_boolean(&record, "isPublic", run->plan.is_public);
    emit_string_if(&record, "sessionId", slice_of(run->plan.session_id));
    buffer_format(&record, ",\"undo\":[%.*s]}", SLICE_ARGS(run->undo));
    return state_set(job, RUNS_SPACE, slice_of(run_id(run)), buffer_slice(&record), if_version);
}

static void undo_calls(struct actor_job *job, struct json undo)
{
    SCAN_EACH (call, undo)
        actor_ask_for(job, scan_get(call.value, "caller").text, scan_text(scan_get(call.value, "method"), &job->arena),
                      scan_get(call.value, "params").text, &(struct json){ 0 });
}

/* A resumed run can get here before recovery does, and replaces the record of what the crash left. */
bool run_remember(const struct run *run, struct actor_job *job)
{
    struct state_entry left;
    if (!state_get(job, RUNS_SPACE, slice_of(run_id(run)), &left))
        return false;
    undo_calls(job, scan_get(left.value, "undo"));
    return store(run, job, ANY_VERSION);
}

bool run_remember_undo(struct run *run, struct actor_job *job, struct slice caller, const char *method,
                       struct slice params)
{
    emit_open(&run->undo, NULL, '{');
    emit_raw(&run->undo, "caller", caller);
    emit_text(&run->undo, "method", method);
    emit_raw(&run->undo, "params", params);
    emit_close(&run->undo, '}');
    return store(run, job, ANY_VERSION);
}

bool run_forget(const struct run *run, struct actor_job *job)
{
    return state_delete(job, RUNS_SPACE, slice_of(run_id(run)), ANY_VERSION);
}

static const char *text_or_null(struct json object, const char *key, struct arena *arena)
{
    return scan_get(object, key).kind == KIND_STRING ? scan_text(scan_get(object, key), arena) : NULL;
}

/* The crash may have come before the first state was written, or after the last. */
static void end_orphan(struct run *run, struct actor_job *job)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json state;
    if (!workspace_read_whole(job, run->plan.workspace, run_path(run, "state.json", &job->arena), &text) &&
        job->error.status != STATUS_NOT_FOUND && job->error.status != STATUS_PATH_CONFLICT)
        return;
    scan_document(buffer_slice(&text), &state);
    run->plan.model = text_or_null(state, "modelId", &run->arena);
    run->checkpoint = text_or_null(state, "checkpoint", &run->arena);
    run->started_at = text_or_null(state, "startedAt", &run->arena);
    run->has_ended = !scan_string_is(scan_get(state, "status"), SLICE("running"));
    if (run->has_ended)
        run_forget(run, job);
    run_fail(run, &(struct error){ STATUS_INTERRUPTED, "the harness stopped while the run was going on" });
}

static bool is_elsewhere(struct actor_job *job, struct json record)
{
    const char *node = scan_text(scan_get(record, "node"), &job->arena);
    return strcmp(node, own_node(job)) != 0 && words_have(words_of(scan_get(job->params, "nodes"), &job->arena), node);
}

/* Storing the record under this broker's name claims it, since another may be recovering too. */
static void recover(struct actor_job *job, struct json entry)
{
    struct json record = scan_get(entry, "value"), undo = scan_get(record, "undo");
    struct run_plan plan = { .id = text_or_null(entry, "key", &job->arena),
                             .session_id = text_or_null(record, "sessionId", &job->arena),
                             .workspace = text_or_null(record, "workspace", &job->arena),
                             .is_public = scan_is_true(scan_get(record, "isPublic")) };
    struct run *run = run_new(job, &plan, scan_text(scan_get(record, "agent"), &job->arena));
    SCAN_EACH (call, undo)
        emit_raw(&run->undo, NULL, call.value.text);
    if (run_enlist(run) && store(run, job, IF_VERSION(scan_number(scan_get(entry, "version"))))) {
        undo_calls(job, undo);
        end_orphan(run, job);
    }
    run_free(run);
}

bool runs_recover(struct actor_job *job)
{
    struct json records;
    if (!state_list(job, RUNS_SPACE, NO_SLICE, &records) || (scan_count(records) && !workspace_await_actor(job)))
        return false;
    SCAN_EACH (entry, records) {
        SUBJOB_AUTO struct actor_job own = subjob_of(job, job->cancelled);
        if (!is_elsewhere(&own, scan_get(entry.value, "value")))
            recover(&own, entry.value);
    }
    return true;
}
