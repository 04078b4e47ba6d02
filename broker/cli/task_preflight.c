/* The checks before a task: of its workspace, and of each candidate, for which a sandbox may be made. */
#include "agent-client/commands/print.h"
#include "agent-client/commands/spawning.h"
#include "broker/cli/task_run.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/sandbox_files.h"

enum {
    PROBE_TIMEOUT_MS = 10000,
    PROBE_OUTPUT_MAX = 4096,
    DETAIL_SIZE_MAX = 200,
    SANDBOX_SPARE_MS = 600000, /* For its start. With that, a probe's sandbox ends even if this process is killed. */
};

/* Returns whether it passed. One that did not, and has no detail, gets the error as that. */
static bool record(struct task_run *run, struct task_check check)
{
    if (!check.has_passed && !check.detail)
        check.detail = arena_text(&run->invocation->arena, slice_of(error_of(run->invocation)->text));
    BUFFER_PUSH(&run->checks, check);
    return check.has_passed;
}

static bool check_path(struct task_run *run, const char *name, const char *path, const char *wanted)
{
    struct invocation *invocation = run->invocation;
    const struct task_request *request = &run->request;
    emit_text(&invocation->params, "workspace", request->workspace.source);
    emit_text(&invocation->params, "ref", request->workspace.ref);
    emit_text(&invocation->params, "path", path);
    bool is_there = invoke_patiently(invocation, "workspace.stat");
    if (is_there &&
        scan_string_is(scan_get(invocation->result, "type"), SLICE("directory")) != !strcmp(wanted, "directory"))
        is_there = fail(error_of(invocation), STATUS_NOT_FOUND, "%s is not a %s", path, wanted);
    /* A workspace follows no link, but the sandbox will. */
    is_there = is_there || error_of(invocation)->status == STATUS_PATH_CONFLICT;
    return record(run,
                  (struct task_check){ "workspace", NULL, name, is_there ? path : NULL, .has_passed = is_there }) ||
           fail_within(error_of(invocation), "the task's %s", name);
}

bool task_check_workspace(struct task_run *run)
{
    struct arena *arena = &run->invocation->arena;
    const struct task *task = &run->request.task;
    const char *file = task_file(task, arena), *root = task->workspace_path ?: "";
    if (!run->request.workspace.source || !number_or(run->request.has_preflight, true))
        return true;
    return check_path(run, "workspace", *root ? root : "/", "directory") &&
           (!file || !path_is_within(file, GUEST_WORKSPACE) ||
            check_path(run, "file", arena_format(arena, "%s%s", root, file + strlen(GUEST_WORKSPACE)), "file"));
}

void task_add_config(struct invocation *invocation, struct json config)
{
    SCAN_EACH (entry, config)
        emit_raw(&invocation->params, scan_text(entry.key, &invocation->arena), entry.value.text);
}

bool task_reject(struct task_run *run, struct verdict *verdict)
{
    const struct error *error = error_of(run->invocation);
    if (error->status != STATUS_SPAWN_FAILED && error->status != STATUS_UNSUPPORTED &&
        error->status != STATUS_NOT_FOUND)
        return false;
    verdict->state = VERDICT_REJECTED;
    verdict->reason = arena_text(&run->invocation->arena, slice_of(error->text));
    return true;
}

static const char *describe_probe(struct json result, bool has_passed, struct arena *arena)
{
    BUFFER_AUTO struct buffer output = { 0 };
    base64_decode(&output, scan_string(scan_get(result, has_passed ? "stdout" : "stderr"), arena));
    if (scan_is_true(scan_get(result, "timedOut")))
        return "timed out";
    if (output.size || has_passed)
        return abridge(arena_text(arena, slice_split(&(struct slice){ output.data ?: "", output.size }, '\n')),
                       DETAIL_SIZE_MAX, arena);
    return scan_get(result, "signal").kind
               ? arena_format(arena, "signal %s", member_text(result, "signal", arena))
               : arena_format(arena, "exit code %s", member_text(result, "exitCode", arena));
}

static bool run_probe(struct task_run *run, struct verdict *verdict, const char *sandbox, const struct probe *probe)
{
    struct invocation *invocation = run->invocation;
    struct task_check check = { "runtime", verdict->candidate->provider, probe->name, .command = probe->command,
                                .is_optional = probe->is_optional };
    emit_text(&invocation->params, "name", sandbox);
    words_emit(probe->command, "command", &invocation->params);
    emit_number(&invocation->params, "timeoutMs", number_or(run->request.probe_timeout, PROBE_TIMEOUT_MS));
    emit_number(&invocation->params, "maxOutputBytes", PROBE_OUTPUT_MAX);
    if (invoke_patiently(invocation, "sandbox.exec")) {
        check.has_passed = slice_is(scan_get(invocation->result, "exitCode").text, "0");
        check.detail = describe_probe(invocation->result, check.has_passed, &invocation->arena);
    } else if (error_of(invocation)->status == STATUS_INTERRUPTED) {
        return false;
    }
    if (!record(run, check) && !probe->is_optional && verdict->state != VERDICT_REJECTED) {
        verdict->state = VERDICT_REJECTED;
        verdict->reason = arena_format(&invocation->arena, "fails the probe '%s': %s", probe->name,
                                       check.detail ?: error_of(invocation)->text);
    }
    return true;
}

/* The sandbox has no workspace, so that a probe can change nothing. */
static bool probe_runtime(struct task_run *run, struct verdict *verdict)
{
    struct invocation *invocation = run->invocation;
    struct arena *arena = &invocation->arena;
    BUFFER_AUTO struct buffer probes = { 0 };
    task_probes(&run->request.task, &probes, arena);
    buffer_append(&probes, buffer_slice(&run->request.probes));
    size_t count = BUFFER_COUNT(&probes, struct probe);
    const char *name = arena_format(arena, "probe-%td", verdict - run->verdicts + 1);
    task_add_config(invocation, verdict->config);
    emit_text(&invocation->params, "name", name);
    emit_number(&invocation->params, "timeoutMs",
                SANDBOX_SPARE_MS + count * number_or(run->request.probe_timeout, PROBE_TIMEOUT_MS));
    if (!record(run, (struct task_check){ "runtime", verdict->candidate->provider, "sandbox.create",
                                          .has_passed = spawn_invoke(invocation, "sandbox.create") }))
        return task_reject(run, verdict);
    for (size_t index = 0; index < count; index++)
        if (!run_probe(run, verdict, name, &BUFFER_ITEMS(&probes, struct probe)[index]))
            return false;
    emit_text(&invocation->params, "name", name);
    return invoke_patiently(invocation, "sandbox.destroy");
}

bool task_check_candidate(struct task_run *run, struct verdict *verdict)
{
    const struct task_request *request = &run->request;
    bool is_fit = record(run, (struct task_check){ "provider", verdict->candidate->provider, "required capabilities",
                                                   verdict->reason, .has_passed = verdict->state == VERDICT_FIT });
    return !is_fit || !number_or(request->probes_runtime, request->probes.size > 0) || probe_runtime(run, verdict);
}
