/* These calls have the API key's rights, so nothing that a model says may choose the sandbox or the user. */
#include "session/harness/planner/sandbox.h"

#include <signal.h>

#include "common/emit.h"
#include "common/encoding.h"
#include "session/harness/planner/excerpt.h"

enum {
    STREAM_WAIT_MS = 30000,
    KILL_WAIT_MS = 1000,
    /* So that both streams, and a few lines about them, fit in a tool's output. */
    STREAM_HALF = EXCERPT_HALF / 2 - 512,
};

static struct buffer address(const struct planner *planner)
{
    struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    if (planner->member.kind) {
        emit_text(&params, "sessionId", planner->conversation->session_id);
        emit_text(&params, "sandboxId", planner->conversation->id);
    } else {
        buffer_format(&params, "\"name\":\"planner-%s\"", planner->conversation->id);
    }
    return params;
}

static bool ask(struct actor_job *job, const char *method, struct buffer *params, struct json *result)
{
    emit_close(params, '}');
    return actor_await(job, THE_API_KEY, method, buffer_slice(params), result);
}

/* The rest of the harness's own workspace has every agent's runs and memory. */
static void emit_workspace(const char *name, struct buffer *params)
{
    emit_open(params, "workspace", '{');
    emit_text(params, "name", name);
    if (strcmp(name, RUNS_WORKSPACE) == 0)
        emit_text(params, "path", "/workspace");
    emit_close(params, '}');
}

/* After a crash, the run's sandbox is still there. */
static bool create(struct planner *planner, struct actor_job *job)
{
    const struct harness_settings *settings = &planner->settings;
    BUFFER_AUTO struct buffer params = address(planner);
    struct json result;
    emit_workspace(planner->conversation->workspace ?: RUNS_WORKSPACE, &params);
    emit_string_if(&params, "provider", slice_of(settings->provider));
    emit_string_if(&params, "image", slice_of(settings->image));
    emit_string_if(&params, "network", slice_of(settings->network));
    emit_raw(&params, "skills", planner->conversation->skills.text);
    planner->has_sandbox = true;
    return ask(job, "sandbox.create", &params, &result) || job->error.status == STATUS_NAME_IN_USE;
}

/* A conflict shows when the work is merged. */
static bool prepare(struct planner *planner, struct actor_job *job)
{
    BUFFER_AUTO struct buffer params = address(planner);
    struct json result;
    return planner->member.kind || (planner->has_sandbox && ask(job, "sandbox.pull", &params, &result)) ||
           create(planner, job);
}

static bool start(struct planner *planner, struct actor_job *job, const char *const *words)
{
    BUFFER_AUTO struct buffer params = address(planner);
    struct words command = { 0 };
    struct json result;
    words_add_all(&command, words, &job->arena);
    words_emit(command, "command", &params);
    emit_text(&params, "execId", planner->call_key);
    emit_number(&params, "timeoutMs", planner->settings.shell_timeout.value);
    return ask(job, "sandbox.execStart", &params, &result);
}

static struct buffer stream_params(const struct planner *planner, uint64_t offset, uint64_t wait_ms)
{
    struct buffer params = address(planner);
    emit_text(&params, "execId", planner->call_key);
    emit_number(&params, "offset", offset);
    emit_number(&params, "wait", wait_ms);
    emit_boolean(&params, "endInput", true);
    return params;
}

void planner_kill_command(struct planner *planner, struct actor_job *job, uint64_t offset)
{
    SUBJOB_AUTO struct actor_job step = subjob_of(job, planner->detached);
    BUFFER_AUTO struct buffer params = stream_params(planner, offset, KILL_WAIT_MS);
    struct json result;
    emit_number(&params, "signal", SIGKILL);
    ask(&step, "sandbox.execStream", &params, &result);
}

/* On a job of its own, since a command may print without end. */
static bool read_more(struct planner *planner, struct actor_job *job, uint64_t *offset, struct excerpt streams[2],
                      struct json *ending)
{
    SUBJOB_AUTO struct actor_job step = subjob_of(job, job->cancelled);
    BUFFER_AUTO struct buffer params = stream_params(planner, *offset, STREAM_WAIT_MS);
    struct json result;
    if (!ask(&step, "sandbox.execStream", &params, &result))
        return subjob_fail(&step, &job->error);
    SCAN_EACH (piece, scan_get(result, "pieces")) {
        BUFFER_AUTO struct buffer bytes = { 0 };
        base64_decode(&bytes, scan_string(scan_get(piece.value, "data"), &step.arena));
        excerpt_add(&streams[scan_string_is(scan_get(piece.value, "stream"), SLICE("stderr"))], buffer_slice(&bytes));
    }
    *offset = scan_number(scan_get(result, "offset"));
    *ending = scan_get(result, "ending");
    ending->text.data = arena_text(&job->arena, ending->text);
    return true;
}

bool planner_run_command(struct planner *planner, struct actor_job *job, const char *const *words,
                         struct command_outcome *outcome)
{
    struct excerpt streams[] = { { { planner->secrets }, STREAM_HALF }, { { planner->secrets }, STREAM_HALF } };
    uint64_t offset = 0;
    if (!prepare(planner, job))
        return false;
    for (bool is_going = start(planner, job, words); is_going && !outcome->ending.kind;)
        is_going = read_more(planner, job, &offset, streams, &outcome->ending);
    excerpt_finish(&streams[0], &outcome->output);
    excerpt_finish(&streams[1], &outcome->errors);
    if (!outcome->ending.kind)
        planner_kill_command(planner, job, offset);
    return outcome->ending.kind;
}

void command_outcome_fini(struct command_outcome *outcome)
{
    buffer_fini(&outcome->output);
    buffer_fini(&outcome->errors);
}

void planner_merge_sandbox(struct planner *planner, struct actor_job *job, struct buffer *remarks)
{
    BUFFER_AUTO struct buffer params = address(planner);
    struct json result;
    if (planner->member.kind)
        return;
    emit_boolean(&params, "merge", true);
    if (!ask(job, "sandbox.checkpoint", &params, &result)) {
        if (job->error.status != STATUS_UNSUPPORTED)
            buffer_format(remarks, "\n[Your files are not merged into the workspace yet: %s]", job->error.text);
    } else if (scan_count(scan_get(result, "conflicts"))) {
        buffer_format(remarks, "\n[Your files are not merged into the workspace, since they conflict: %.*s]",
                      SLICE_ARGS(slice_head(scan_get(result, "conflicts").text, 400)));
    }
}

/* Destroying a sandbox that has no command merges its work. */
void planner_release_sandbox(struct planner *planner)
{
    SUBJOB_AUTO struct actor_job step = subjob_of(&planner->job, planner->detached);
    BUFFER_AUTO struct buffer params = address(planner), again = address(planner);
    struct json result;
    if (planner->member.kind || !planner->has_sandbox)
        return;
    planner->has_sandbox = false;
    if (!ask(&step, "sandbox.destroy", &params, &result))
        planner_warn(planner, step.error.text);
    else if (ask(&step, "sandbox.get", &again, &result) &&
             scan_string_is(scan_get(result, "reason"), SLICE("merge_conflict")))
        planner_warn(planner, scan_text(scan_get(result, "summary"), &step.arena));
}
