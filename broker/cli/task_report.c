/* What `shoal task` says of a run, to people and as JSON. */
#include "agent-client/commands/print.h"
#include "broker/cli/task_run.h"

/* By a verdict's state. */
static const char *const verdict_names[] = { "not tried", "rejected", "chosen" };

static void say(FILE *out, const char *line)
{
    print_safely(slice_of(line), out);
    fputc('\n', out);
}

void task_print_choice(const struct task_run *run)
{
    struct arena *arena = &run->invocation->arena;
    FILE *out = run->is_preflight_only ? stdout : stderr;
    for (size_t index = 0; index < BUFFER_COUNT(&run->checks, struct task_check); index++) {
        const struct task_check *check = &BUFFER_ITEMS(&run->checks, struct task_check)[index];
        bool is_warning = !check->has_passed && check->is_optional, has_detail = check->detail && *check->detail;
        if (is_warning || (run->is_preflight_only && strcmp(check->kind, "provider") != 0))
            say(out, arena_format(arena, "%-8s%s%s%s%s%s",
                                  check->has_passed ? "ok"
                                  : is_warning      ? "warning"
                                                    : "failed",
                                  check->provider ?: "", check->provider ? " " : "", check->name,
                                  has_detail ? ": " : "", has_detail ? check->detail : ""));
    }
    for (size_t index = 0; index < run->verdict_count; index++) {
        const struct verdict *verdict = &run->verdicts[index];
        int64_t priority = verdict->candidate->priority;
        say(out, arena_format(arena, "%s%s: %s: %s", verdict->candidate->provider,
                              priority ? arena_format(arena, " (priority %jd)", (intmax_t)priority) : "",
                              verdict_names[verdict->state], verdict->reason));
    }
    const char *terminal = task_session_name(&run->request.task, run->request.run_id, arena);
    if (run->name && terminal)
        fprintf(out, "To watch: shoal attach --session %s %s -- tmux -L %s attach\n", run->projects.session, run->name,
                terminal);
}

/* Without the values of secrets. */
static void emit_config(struct json config, struct buffer *out, struct arena *arena)
{
    emit_open(out, "createConfig", '{');
    SCAN_EACH (entry, config) {
        const char *key = scan_text(entry.key, arena);
        struct words names = { 0 };
        if (strcmp(key, "secrets") != 0) {
            emit_raw(out, key, entry.value.text);
            continue;
        }
        SCAN_EACH (secret, entry.value)
            words_add(&names, member_text(secret.value, "name", arena), arena);
        words_emit(names, key, out);
    }
    emit_close(out, '}');
}

static void emit_verdict(const struct verdict *verdict, const char *key, struct buffer *out)
{
    emit_open(out, key, '{');
    emit_text(out, "provider", verdict->candidate->provider);
    emit_key(out, "priority");
    buffer_format(out, "%jd", (intmax_t)verdict->candidate->priority);
    emit_text(out, "verdict", verdict_names[verdict->state]);
    emit_text(out, "reason", verdict->reason);
    emit_close(out, '}');
}

static void emit_checks(const struct task_run *run, struct buffer *out)
{
    emit_open(out, "checks", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&run->checks, struct task_check); index++) {
        const struct task_check *check = &BUFFER_ITEMS(&run->checks, struct task_check)[index];
        emit_open(out, NULL, '{');
        emit_text(out, "kind", check->kind);
        emit_string_if(out, "provider", slice_of(check->provider));
        emit_text(out, "name", check->name);
        emit_boolean(out, "ok", check->has_passed);
        emit_boolean(out, "required", !check->is_optional);
        emit_string_if(out, "detail", slice_of(check->detail));
        if (check->command.count)
            words_emit(check->command, "command", out);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void emit_outline(const struct task_run *run, const char *failure, struct buffer *out)
{
    emit_boolean(out, "ok", !failure);
    emit_text(out, "runId", run->request.run_id);
    emit_string_if(out, "providerName", slice_of(run->chosen ? run->chosen->candidate->provider : NULL));
    emit_open(out, "errors", '[');
    emit_string_if(out, NULL, slice_of(failure));
    emit_close(out, ']');
}

static void emit_preflight(const struct task_run *run, const char *failure, struct buffer *out)
{
    emit_outline(run, failure, out);
    if (run->chosen) {
        emit_config(run->chosen->config, out, &run->invocation->arena);
        emit_verdict(run->chosen, "selected", out);
    }
    emit_checks(run, out);
}

static void copy_members(struct json object, const char *const *keys, struct buffer *out)
{
    for (; *keys; keys++)
        if (scan_get(object, *keys).kind)
            emit_raw(out, *keys, scan_get(object, *keys).text);
}
#define COPY_MEMBERS(object, out, ...) copy_members(object, (const char *const[]){ __VA_ARGS__, NULL }, out)

static void emit_execution(const struct task_run *run, struct buffer *out)
{
    emit_text(out, "sessionId", run->projects.session);
    emit_text(out, "sandboxName", run->name);
    emit_text(out, "sandboxId", run->sandbox_id);
    words_emit(run->command, "command", out);
    emit_open(out, "exec", '{');
    COPY_MEMBERS(run->completion, out, "exitCode", "signal", "reason");
    emit_string(out, "stdout", buffer_slice(&run->output.kept));
    emit_string(out, "stderr", buffer_slice(&run->errors.kept));
    emit_number_if(out, "stdoutOmittedBytes", run->output.omitted_bytes);
    emit_number_if(out, "stderrOmittedBytes", run->errors.omitted_bytes);
    emit_close(out, '}');
}

static void emit_codex(const struct task_run *run, struct buffer *out)
{
    struct arena *arena = &run->invocation->arena;
    const struct task *task = &run->request.task;
    emit_open(out, "codex", '{');
    emit_text(out, "mode", strchr(task->kind, '.') + 1);
    emit_string_if(out, task->goal_path ? "goalPath" : "promptPath", slice_of(task_file(task, arena)));
    emit_string_if(out, "sessionName", slice_of(task_session_name(task, run->request.run_id, arena)));
    emit_close(out, '}');
}

static void emit_files(const struct task_run *run, struct buffer *out)
{
    COPY_MEMBERS(run->sync, out, "workspace", "branch");
    emit_open(out, "synced", '{');
    COPY_MEMBERS(run->sync, out, "files", "bytes", "noticeCount");
    emit_close(out, '}');
    emit_open(out, "merge", '{');
    COPY_MEMBERS(run->sync, out, "merged", "applied", "conflictCount");
    emit_close(out, '}');
}

static void emit_run(const struct task_run *run, const char *failure, struct buffer *out)
{
    emit_outline(run, failure, out);
    if (run->name)
        emit_execution(run, out);
    if (run->name && slice_starts_with(slice_of(run->request.task.kind), SLICE("codex.")))
        emit_codex(run, out);
    if (run->sync.kind)
        emit_files(run, out);
    emit_open(out, "checkpoints", '{');
    emit_string_if(out, "before", slice_of(run->before));
    emit_string_if(out, "after", slice_of(run->after));
    emit_close(out, '}');
    if (!number_or(run->request.has_preflight, true))
        return;
    emit_open(out, "preflight", '{');
    emit_preflight(run, run->chosen ? NULL : failure, out);
    emit_close(out, '}');
}

void task_emit_json(const struct task_run *run, const char *failure, struct buffer *out)
{
    (run->is_preflight_only ? emit_preflight : emit_run)(run, failure, out);
    emit_open(out, "providers", '[');
    for (size_t index = 0; index < run->verdict_count; index++)
        emit_verdict(&run->verdicts[index], NULL, out);
    emit_close(out, ']');
}

void task_print_json(const struct task_run *run, const char *failure)
{
    BUFFER_AUTO struct buffer out = { 0 };
    emit_open(&out, NULL, '{');
    task_emit_json(run, failure, &out);
    emit_close(&out, '}');
    print_json((struct json){ buffer_slice(&out), KIND_OBJECT });
}
