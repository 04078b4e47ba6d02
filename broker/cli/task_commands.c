/* shoal task run and shoal task preflight: their flags, and their exit codes. */
#include "agent-client/commands/spawning.h"
#include "broker/cli/cli.h"
#include "broker/cli/task_run.h"
#include "common/encoding.h"
#include "providers/provider.h"

enum {
    EXIT_NOT_STARTED = 125,
    OUTPUT_KEPT_MAX = 16 << 20,
    PROBE_TIMEOUT_MAX_MS = 50 * 60 * 1000,
};

#define REFUSE(...) fail(error, STATUS_INVALID_PARAMS, __VA_ARGS__)

struct task_flags {
    struct flags common; /* First, so that FLAG_AT holds here too. */
    struct task task;
    struct words providers;
    bool probes_runtime, skips_preflight;
};

/* The words after "--" are the arguments of a script or of Codex, or else the command. */
static bool take_work(struct task *task, struct task given, struct words words, struct arena *arena,
                      struct error *error)
{
    bool has_work = given.line || given.path || given.prompt || given.prompt_path || given.goal || given.goal_path;
    if (task->kind && (has_work || (words.count && strcmp(task->kind, "command") == 0)))
        return REFUSE("the file has a task already, so the command line cannot give another");
    words_add_all(&task->required, given.required.items, arena);
    given.required = task->required;
    given.codex = given.codex ?: task->codex;
    given.image = task_resolve_image(given.image, NULL, arena) ?: task->image;
    if (!task->kind)
        *task = given;
    task->codex = given.codex;
    task->image = given.image;
    words_add_all(task->kind || has_work ? &task->arguments : &task->words, words.items, arena);
    return task_check(task, error);
}

/* --provider picks among the file's candidates. Any other that it names has declared nothing. */
static void take_providers(struct task_request *request, struct words names, struct arena *arena)
{
    if (!names.count && request->candidates.size)
        return;
    if (!names.count)
        words_add(&names, providers[0]->name, arena);
    BUFFER_AUTO struct buffer declared = request->candidates;
    request->candidates = (struct buffer){ 0 };
    for (size_t name = 0; name < names.count; name++) {
        struct candidate presumed = { names.items[name], .is_presumed = true };
        size_t size_before = request->candidates.size;
        for (size_t index = 0; index < BUFFER_COUNT(&declared, struct candidate); index++)
            if (strcmp(BUFFER_ITEMS(&declared, struct candidate)[index].provider, presumed.provider) == 0)
                BUFFER_PUSH(&request->candidates, BUFFER_ITEMS(&declared, struct candidate)[index]);
        if (request->candidates.size == size_before)
            BUFFER_PUSH(&request->candidates, presumed);
    }
}

static void take_workspace(struct task_request *request, struct workspace_flags given)
{
    request->base = given.source ? NULL : request->base;
    given.source = given.source ?: request->workspace.source;
    given.mode = given.mode ?: request->workspace.mode;
    given.resolution = given.resolution ?: request->workspace.resolution;
    request->workspace = given;
}

/* The flags are checked as a spawn's would be. The workspace and the timeout are the same for every candidate. */
static bool take_config(struct task_request *request, struct flags flags, struct arena *arena, struct error *error)
{
    BUFFER_AUTO struct buffer object = { 0 };
    struct plan plan;
    flags.workspace = request->workspace;
    flags.timeout = request->timeout = flags.timeout.given ? flags.timeout : request->timeout;
    emit_open(&object, NULL, '{');
    if (!spawn_emit(NULL, (struct words){ 0 }, &flags, NULL, &object, error))
        return false;
    struct json config = config_finish(&object, arena);
    if (!plan_read(config, &plan, arena, error))
        return false;
    config =
        config_merge(config, (struct json){ SLICE("{\"workspace\":null,\"timeoutMs\":null}"), KIND_OBJECT }, arena);
    request->task.config = config_merge(request->task.config, config, arena);
    return true;
}

static bool check_request(const struct task_request *request, struct error *error)
{
    const struct task *task = &request->task;
    const char *file = task->path ?: task->prompt_path ?: task->goal_path;
    uint64_t probe_ms = number_or(request->probe_timeout, 1);
    if (!request->workspace.source && (task->workspace_path || (file && file[0] != '/')))
        return REFUSE("%s is a path in a workspace, and there is none; try --workspace .",
                      task->workspace_path ?: file);
    return (probe_ms && probe_ms <= PROBE_TIMEOUT_MAX_MS) ||
           REFUSE("probeTimeoutMs must be from 1 to %d", PROBE_TIMEOUT_MAX_MS);
}

static bool prepare(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    const struct task_flags *flags = invocation->own_flags;
    struct task_request *request = &run->request;
    struct arena *arena = &invocation->arena;
    struct error *error = error_of(invocation);
    char digits[9];
    random_hex(digits, sizeof digits - 1);
    invocation->flags = flags->common;
    request->run_id = run->projects.session = arena_format(arena, RUN_SESSION_PREFIX "%s", digits);
    if ((operand(invocation, 0) && !task_file_load(request, operand(invocation, 0), arena, error)) ||
        !take_work(&request->task, flags->task, invocation->command_words, arena, error))
        return false;
    take_providers(request, flags->providers, arena);
    take_workspace(request, flags->common.workspace);
    if (flags->skips_preflight || flags->probes_runtime || run->is_preflight_only)
        request->has_preflight = (struct number){ !flags->skips_preflight || run->is_preflight_only, true };
    if (flags->skips_preflight || flags->probes_runtime)
        request->probes_runtime = (struct number){ !flags->skips_preflight, true };
    invocation->flags.workspace = request->workspace;
    if (!projects_add(&run->projects, &invocation->flags, request->base, arena, error))
        return false;
    request->workspace = invocation->flags.workspace;
    return take_config(request, flags->common, arena, error) && check_request(request, error);
}

static bool carry_out(struct task_run *run)
{
    struct invocation *invocation = run->invocation;
    bool is_followed = own_session_open(&run->own, run->invocation, run->projects.session) && task_schedule(run);
    struct error cause = *error_of(invocation);
    bool is_closed = run->own.is_open && own_session_close(&run->own, run->invocation) &&
                     projects_deliver(run->invocation, &run->projects) && task_gather(run);
    own_session_leave(&run->own, run->invocation);
    if (is_followed)
        return is_closed && (!run->name || task_judge_ending(run));
    *error_of(invocation) = cause;
    if (!run->name && !run->is_preflight_only && cause.status != STATUS_INTERRUPTED)
        invocation->exit_code = EXIT_NOT_STARTED;
    return false;
}

static bool conclude(struct task_run *run, bool has_succeeded)
{
    struct invocation *invocation = run->invocation;
    if (invocation->flags.json)
        task_print_json(run, has_succeeded ? NULL : error_of(invocation)->text);
    if (has_succeeded || !invocation->exit_code)
        return has_succeeded;
    /* A command that fails can have only the usual exit codes. */
    print_safely(slice_of(arena_format(&invocation->arena, "shoal: %s", error_of(invocation)->text)), stderr);
    fputc('\n', stderr);
    return true;
}

static bool run_task(struct invocation *invocation)
{
    struct task_run run = { invocation, .is_preflight_only = strcmp(invocation->command->name, "task preflight") == 0,
                            .output_kept_max = OUTPUT_KEPT_MAX };
    bool has_succeeded = prepare(&run) && conclude(&run, carry_out(&run));
    task_run_fini(&run);
    return has_succeeded;
}

#define OWN_AT(member) offsetof(struct task_flags, member)
/* clang-format off */
static const struct option_row task_options[] = {
    { "command", "LINE", OPTION_TEXT, OWN_AT(task.line), "run a line for the shell" },
    { "python", "PATH", OPTION_TEXT, OWN_AT(task.path), "run this script of the workspace" },
    { "prompt", "TEXT", OPTION_TEXT, OWN_AT(task.prompt), "run `codex exec` on it" },
    { "prompt-path", "PATH", OPTION_TEXT, OWN_AT(task.prompt_path), "the same, from a file of the workspace" },
    { "goal", "TEXT", OPTION_TEXT, OWN_AT(task.goal), "have Codex pursue it until it is achieved" },
    { "goal-path", "PATH", OPTION_TEXT, OWN_AT(task.goal_path), "the same, from a file of the workspace" },
    { "codex", "PROGRAM", OPTION_TEXT, OWN_AT(task.codex), "where Codex is in the sandbox (codex)" },
    { "provider", "NAME", OPTION_LIST, OWN_AT(providers), "a candidate (local); repeat it for more" },
    { "require", "CAPABILITY", OPTION_LIST, OWN_AT(task.required), "reject a provider that lacks it" },
    { "image", "IMAGE", OPTION_TEXT, OWN_AT(task.image), "a name in the file's catalog, or an image" },
    { "probe", NULL, OPTION_FLAG, OWN_AT(probes_runtime), "first look for the task's programs in a spare sandbox" },
    { "no-preflight", NULL, OPTION_FLAG, OWN_AT(skips_preflight), "check neither the workspace nor the programs" },
    { "workspace", "NAME|DIR", OPTION_TEXT, FLAG_AT(workspace.source), "the task's files, merged if it succeeds" },
    { "ref", "REF", OPTION_TEXT, FLAG_AT(workspace.ref), "the checkpoint that it starts from" },
    { "consistency", "MODE", OPTION_TEXT, FLAG_AT(workspace.mode), "as for `shoal spawn`, like the next eleven" },
    { "on-conflict", "HOW", OPTION_TEXT, FLAG_AT(workspace.resolution), "what settles a conflict" },
    { "git-branch", "BRANCH", OPTION_TEXT, FLAG_AT(workspace.git_branch), "where the work on a directory goes" },
    { "env", "K=V", OPTION_LIST, FLAG_AT(environment), "a variable", 'e' },
    { "secret", "K[@URL]", OPTION_LIST, FLAG_AT(secrets), "a secret from your environment" },
    { "mount", "HOST:GUEST[:ro]", OPTION_LIST, FLAG_AT(mounts), "a directory or file of this machine" },
    { "service", "NAME[:PREFIX]", OPTION_LIST, FLAG_AT(services), "a database, as DATABASE_URL and PG*" },
    { "allow-host", "HOST", OPTION_LIST, FLAG_AT(hosts), "a host that it may reach" },
    { "network", "MODE", OPTION_TEXT, FLAG_AT(network), "none or host" },
    { "cpus", "N", OPTION_TEXT, FLAG_AT(cpus), "a limit in cores" },
    { "memory", "SIZE", OPTION_SIZE, FLAG_AT(memory), "a limit such as 512M" },
    TIMEOUT_OPTION,
    { "url", "URL", OPTION_TEXT, FLAG_AT(url), "the broker (SHOAL_URL)" },
    { "data-dir", "DIR", OPTION_TEXT, FLAG_AT(data_dir), "or its data directory (SHOAL_DATA_DIR)" },
    { "json", NULL, OPTION_FLAG, FLAG_AT(json), "print the result, with the task's output, as JSON" },
    { 0 },
};

const struct command task_commands[] = {
    { "task run", "[TASK.yaml] [-- WORD...]", "Run a task on the first provider that can take it", run_task,
      NEEDS_NOTHING, 0, 1, task_options, true, sizeof(struct task_flags) },
    { "task preflight", "[TASK.yaml] [-- WORD...]", "Say where a task would run, and why", run_task,
      NEEDS_NOTHING, 0, 1, task_options, true, sizeof(struct task_flags) },
    { 0 },
};
/* clang-format on */
