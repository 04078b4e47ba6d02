/* Trying the candidates in turn until one starts the task, and following it there. */
#include "broker/cli/task_run.h"

#include <unistd.h>

#include "agent-client/commands/agents.h"
#include "agent-client/commands/print.h"
#include "agent-client/commands/spawning.h"

static void add_workspace(const struct task_request *request, struct buffer *params)
{
    emit_open(params, "workspace", '{');
    emit_text(params, "name", request->workspace.source);
    emit_text(params, "path", request->task.workspace_path);
    emit_text(params, "ref", request->workspace.ref);
    emit_text(params, "mode", request->workspace.mode);
    emit_text(params, "resolution", request->workspace.resolution);
    emit_boolean(params, "deleteMissing", number_or(request->deletes_missing, true));
    emit_close(params, '}');
}

/* A failed spawn ran nothing, so the next candidate may have a go. No task runs twice. */
static bool start(struct task_run *run, struct verdict *verdict)
{
    struct invocation *invocation = run->invocation;
    const char *name = arena_format(&invocation->arena, "task-%td", verdict - run->verdicts + 1);
    task_add_config(invocation, verdict->config);
    emit_text(&invocation->params, "name", name);
    words_emit(run->command, "command", &invocation->params);
    emit_given(&invocation->params, "timeoutMs", run->request.timeout);
    if (run->request.workspace.source)
        add_workspace(&run->request, &invocation->params);
    if (!spawn_invoke(invocation, "session.spawn"))
        return task_reject(run, verdict);
    run->name = name;
    return true;
}

static bool choose(struct task_run *run)
{
    for (struct verdict *verdict = run->verdicts; verdict < run->verdicts + run->verdict_count; verdict++) {
        if (!task_check_candidate(run, verdict) ||
            (verdict->state == VERDICT_FIT && !run->is_preflight_only && !start(run, verdict)))
            return false;
        if (verdict->state == VERDICT_FIT) {
            verdict->state = VERDICT_CHOSEN;
            run->chosen = verdict;
            return true;
        }
    }
    return fail(error_of(run->invocation), STATUS_UNSUPPORTED, "no provider can run the task");
}

static bool keep_output(void *context, int descriptor, struct slice bytes)
{
    struct task_run *run = context;
    struct task_output *output = descriptor == STDOUT_FILENO ? &run->output : &run->errors;
    struct slice kept = slice_head(bytes, run->output_kept_max - output->kept.size);
    buffer_append(&output->kept, kept);
    output->omitted_bytes += bytes.size - kept.size;
    return true;
}

bool task_schedule(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    const struct task_request *request = &run->request;
    struct catalog catalog = { BUFFER_ITEMS(&request->catalog, struct catalog_entry),
                               BUFFER_COUNT(&request->catalog, struct catalog_entry) };
    run->command = task_command(&request->task, request->run_id, &invocation->arena);
    bool is_chosen = projects_import(invocation, &run->projects) && task_check_workspace(run);
    if (is_chosen) {
        run->verdict_count = BUFFER_COUNT(&request->candidates, struct candidate);
        run->verdicts = selection_rank(&request->task, BUFFER_ITEMS(&request->candidates, struct candidate),
                                       run->verdict_count, catalog, &invocation->arena);
        is_chosen = choose(run);
    }
    if (!invocation->flags.json)
        task_print_choice(run);
    return is_chosen && (!run->name || logs_read(invocation, run->name, true,
                                                 invocation->flags.json ? keep_output : logs_pass_on, run));
}

static struct json copied(struct json json, struct arena *arena)
{
    json.text.data = arena_text(arena, json.text);
    return json;
}

static bool find_completion(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    if (!invoke(invocation, "session.get"))
        return false;
    SCAN_EACH (entry, scan_get(invocation->result, "agents"))
        if (scan_string_is(scan_get(entry.value, "name"), slice_of(run->name))) {
            run->completion = copied(scan_get(entry.value, "completion"), &invocation->arena);
            run->sandbox_id = member_text(entry.value, "sandboxId", &invocation->arena);
        }
    return true;
}

/* The task's is the last, after those of any candidates that did not start. */
static bool find_sync(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    emit_text(&invocation->params, "types", "workspace.finished");
    if (!invoke(invocation, "events.read"))
        return error_of(invocation)->status == STATUS_GAP;
    SCAN_EACH (entry, scan_get(invocation->result, "events"))
        run->sync = copied(scan_get(entry.value, "data"), &invocation->arena);
    return true;
}

/* A workspace that was made for the run, and has nothing new, is gone by now. */
static bool find_checkpoints(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    struct arena *arena = &invocation->arena;
    const char *branch = member_text(run->sync, "branch", arena);
    struct slice before = slice_of(arena_format(arena, "sandbox:%s:before", branch)),
                 after = slice_of(arena_format(arena, "sandbox:%s:after", branch));
    struct json next = { 0 };
    do {
        emit_text(&invocation->params, "workspace", run->request.workspace.source);
        emit_text(&invocation->params, "kind", "checkpoints");
        emit_raw(&invocation->params, "start", next.text);
        if (!invoke_patiently(invocation, "workspace.query"))
            return error_of(invocation)->status == STATUS_NOT_FOUND;
        SCAN_EACH (entry, scan_get(invocation->result, "rows"))
            if (scan_string_is(scan_get(entry.value, "label"), before))
                run->before = member_text(entry.value, "ref", arena);
            else if (scan_string_is(scan_get(entry.value, "label"), after))
                run->after = member_text(entry.value, "ref", arena);
        next = scan_get(invocation->result, "next");
    } while (next.kind > KIND_NULL);
    return true;
}

bool task_gather(struct task_run *run)
{
    return !run->name || (find_completion(run) && (!run->invocation->flags.json || !run->request.workspace.source ||
                                                   (find_sync(run) && find_checkpoints(run))));
}

bool task_judge_ending(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    struct json end = run->completion, signal = scan_get(end, "signal");
    if (scan_string_is(scan_get(end, "status"), SLICE("success")))
        return true;
    bool has_timed_out = scan_string_is(scan_get(end, "reason"), SLICE("timed_out"));
    int code = (int)(signal.kind ? 128 + scan_number(signal) : scan_number(scan_get(end, "exitCode")));
    const char *summary = member_text(end, "summary", &invocation->arena);
    invocation->exit_code = has_timed_out ? EXIT_TIMEOUT : code ?: EXIT_FAILED;
    return fail(error_of(invocation), STATUS_FAILED, "the task failed (%s)%s%s",
                describe_reason(end, &invocation->arena), *summary ? ": " : "", summary);
}

void task_run_fini(struct task_run *run)
{
    struct buffer *buffers[] = { &run->request.candidates, &run->request.catalog, &run->request.probes,
                                 &run->projects.list,      &run->checks,          &run->output.kept,
                                 &run->errors.kept };
    for (size_t index = 0; index < COUNT_OF(buffers); index++)
        buffer_fini(buffers[index]);
}
