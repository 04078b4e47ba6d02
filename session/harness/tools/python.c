/* sandbox.python: a task for the scheduler, which the broker runs as `shoal task run` does. */
#include "session/harness/tools/python.h"

#include "common/encoding.h"
#include "common/file.h"
#include "common/sandbox_files.h"
#include "session/harness/job.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/built_in.h"

#define SANDBOX_PROVIDER "sandbox.provider"
#define RUNTIME_PYTHON "runtime.python"

enum {
    TIMEOUT_MS = 10 * 60 * 1000,
};

struct python_candidate {
    const char *provider;
    struct json written; /* Absent for one that is only a name. */
};

static bool read_candidate(struct setting_reader *reader, struct json value, void *place)
{
    struct python_candidate *candidate = place;
    SCAN_EACH (entry, value)
        if (is_spelled("provider", scan_text(entry.key, reader->arena))) {
            candidate->written = value;
            return setting_read_text(reader, entry.value, &candidate->provider);
        }
    return setting_read_text(reader, value, &candidate->provider);
}

static bool read_candidates(struct setting_reader *reader, struct json value, void *place)
{
    return setting_read_list(reader, value, read_candidate, sizeof(struct python_candidate), place);
}

#define AT(member) offsetof(struct python_settings, member)
bool python_settings_read(struct setting_reader *reader, struct json value, void *place)
{
    static const struct setting_key keys[] = {
        { "providers", read_candidates, AT(candidates) },
        { "imageCatalog", setting_read_any, AT(catalog) },
        { "consistency", setting_read_any, AT(consistency) },
        { "preflight", setting_read_any, AT(preflight) },
        { "image", setting_read_text, AT(image) },
        { "python", setting_read_text, AT(interpreter) },
        { "workspacePath", setting_read_text, AT(workspace_path) },
        { "timeout", setting_read_duration, AT(timeout) },
        { 0 },
    };
    return setting_read_mapping(reader, value, keys, place);
}

static const struct python_settings *settings_of(const struct tool_use *use)
{
    return &use->run->plan.toolbox->configuration.python;
}

static struct items candidates_of(const struct tool_use *use)
{
    static struct python_candidate local = { "local" };
    return settings_of(use)->candidates.count ? settings_of(use)->candidates : (struct items){ &local, 1 };
}

static struct requirement execution_on(const char *provider)
{
    return (struct requirement){ SANDBOX_PROVIDER, provider, NULL, "execute" };
}

static bool is_eligible(const struct tool_use *use, const char *provider)
{
    const char *wanted = input_text(use, "provider");
    struct requirement execution = execution_on(provider);
    return (!wanted || strcmp(wanted, provider) == 0) &&
           toolbox_grants(use->run->plan.toolbox, &execution, policy_grants);
}

/* Each that the scheduler might pick is required, so that a rule about one of them cannot be missed. */
static bool require_providers(struct tool_use *use)
{
    const char *wanted = input_text(use, "provider"), *first = NULL;
    ITEMS_EACH (struct python_candidate, candidate, candidates_of(use)) {
        if (!first && (!wanted || strcmp(wanted, candidate->provider) == 0))
            first = candidate->provider;
        if (is_eligible(use, candidate->provider))
            tool_require(use, execution_on(candidate->provider));
    }
    if (first && !use->requirements.size)
        tool_require(use, execution_on(first));
    return first || fail(&use->job->error, STATUS_UNSUPPORTED, "%.60s is not among python's providers", wanted);
}

/* The runs' own workspace has files that no sandbox may get. */
static const char *root_of(const struct tool_use *use)
{
    bool is_shared = strcmp(use->run->plan.project, use->run->plan.workspace) == 0;
    return path_from_root(settings_of(use)->workspace_path ?: is_shared ? GUEST_WORKSPACE : NULL, &use->job->arena);
}

static const char *directory_of(const struct tool_use *use)
{
    return input_text(use, "directory") ? path_from_root(input_text(use, "directory"), &use->job->arena) : root_of(use);
}

static bool require(struct tool_use *use)
{
    const char *image = input_text(use, "image"), *directory = directory_of(use);
    if (!require_providers(use))
        return false;
    tool_require(use, (struct requirement){ RUNTIME_PYTHON, .action = "execute" });
    require_path(use, use->run->plan.project, directory, "read");
    require_path(use, use->run->plan.project, directory, "write");
    if (!path_is_within(directory, root_of(use)))
        return fail(&use->job->error, STATUS_FORBIDDEN, "directory must be within %s", root_of(use));
    /* On some providers an image is a directory of the host. */
    return !image || scan_get(settings_of(use)->catalog, image).kind ||
           fail(&use->job->error, STATUS_FORBIDDEN, "the image %.100s is not in python's imageCatalog", image);
}

/* A model may name the script as the workspace has it, or as the sandbox does. */
static const char *script_of(const struct tool_use *use)
{
    const char *path = input_text(use, "path") ?: "";
    return *directory_of(use) || path_is_within(path, GUEST_WORKSPACE) ? path : path + strspn(path, "/");
}

static void emit_task(const struct tool_use *use, struct buffer *out)
{
    const struct python_settings *settings = settings_of(use);
    emit_open(out, "task", '{');
    emit_text(out, "path", script_of(use));
    emit_raw(out, "args", scan_get(use->input, "args").text);
    emit_raw(out, "requiredCapabilities", scan_get(use->input, "requiredCapabilities").text);
    emit_text(out, "image", input_text(use, "image") ?: settings->image);
    emit_text(out, "python", settings->interpreter);
    emit_number(out, "timeoutMs", input_timeout_ms(use, number_or(settings->timeout, TIMEOUT_MS)));
    emit_open(out, "mount", '{');
    emit_string_if(out, "workspacePath", slice_of(directory_of(use)));
    buffer_append_text(out, "}}");
}

static void emit_candidates(const struct tool_use *use, struct buffer *out)
{
    emit_open(out, "providers", '[');
    ITEMS_EACH (struct python_candidate, candidate, candidates_of(use)) {
        if (!is_eligible(use, candidate->provider))
            continue;
        if (candidate->written.kind) {
            emit_raw(out, NULL, candidate->written.text);
            continue;
        }
        emit_raw(out, NULL, SLICE("{\"capabilities\":[\"" RUNTIME_PYTHON "\"]"));
        emit_text(out, "provider", candidate->provider);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void emit_request(const struct tool_use *use, const char *session_id, struct buffer *out)
{
    const struct python_settings *settings = settings_of(use);
    emit_open(out, NULL, '{');
    emit_text(out, "sessionId", session_id);
    emit_open(out, "file", '{');
    emit_text(out, "runId", run_id(use->run));
    emit_text(out, "workspace", use->run->plan.project);
    emit_raw(out, "imageCatalog", settings->catalog.text);
    emit_raw(out, "consistency", settings->consistency.text);
    emit_raw(out, "preflight", settings->preflight.text);
    emit_candidates(use, out);
    emit_task(use, out);
    buffer_append_text(out, "}}");
}

/* The task has a session to itself, so closing that ends it, however far it has come. */
static bool run_task(struct tool_use *use)
{
    struct actor_job *job = use->job;
    SUBJOB_AUTO struct actor_job tidying = subjob_of(job, -1);
    BUFFER_AUTO struct buffer params = { 0 };
    char digits[17];
    struct json result;
    random_hex(digits, sizeof digits - 1);
    const char *session_id = arena_format(&job->arena, "run-python-%s", digits);
    struct slice in_session = session_caller(session_id, &job->arena);
    if (!run_remember_undo(use->run, job, in_session, "session.close", SLICE("{}")) ||
        !actor_ask_for(job, THE_API_KEY, "session.create", in_session, &result))
        return false;
    emit_request(use, session_id, &params);
    if (actor_await(job, NO_SLICE, "actor.runTask", buffer_slice(&params), &result)) {
        buffer_append(use->output, result.text);
        return true;
    }
    actor_ask_for(&tidying, in_session, "session.close", SLICE("{}"), &result);
    return false;
}

/* clang-format off */
const struct tool python_tool = {
    "sandbox.python", "Run a Python script of the workspace in a new sandbox. Gives its exit code and output. If it "
                      "succeeds, the files that it changed are merged into the workspace.",
    SCHEMA({"type":"object","additionalProperties":false,"required":["path"],"properties":{
            "path":{"type":"string"},
            "args":{"type":"array","items":{"type":"string"}},
            "directory":{"type":"string","description":"The part of the workspace that it gets and starts in"},
            "provider":{"type":"string"},"image":{"type":"string"},
            "requiredCapabilities":{"type":"array","items":{"type":"string"}},
            "timeoutMs":{"type":"integer"}}}),
    require, run_task, NULL, KINDS(SANDBOX_PROVIDER, RUNTIME_PYTHON, WORKSPACE_PATH),
};
/* clang-format on */
