/* search.code.run: the model's own JavaScript, in a capsule whose rights the policy has granted. */
#include <ctype.h>

#include "common/clock.h"
#include "common/file.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/text.h"
#include "session/harness/tools/built_in.h"

#define EXECUTION "dynamic_worker.execution"
#define RUNTIME_JAVASCRIPT "runtime.javascript"

enum {
    TIMEOUT_MS = 60000,
    RESULT_NAME_SIZE_MAX = 128,
    REQUESTS_MAX = 1000,
};

static const struct capsule_settings *settings_of(const struct tool_use *use)
{
    return &use->run->plan.toolbox->configuration.code;
}

static struct requirement searching(const char *tool)
{
    return (struct requirement){ "external.search", tool, .action = "query" };
}

/* Code that says nothing of searching can still search, where that is granted. */
static const char *search_tool_of(const struct tool_use *use)
{
    bool has_default = table_find(&use->run->plan.toolbox->tools, SLICE(WEB_SEARCH));
    struct requirement search = searching(settings_of(use)->search_tool ?: has_default ? WEB_SEARCH : NULL);
    bool is_wanted = input_text(use, "searchProvider") || scan_count(scan_get(use->input, "queries"));
    return is_wanted || toolbox_grants(use->run->plan.toolbox, &search, policy_grants) ? search.id : NULL;
}

static struct words hosts_of(const struct tool_use *use)
{
    struct words hosts = { 0 };
    SCAN_EACH (entry, scan_get(use->input, "allowedHosts")) {
        char *host = arena_text(&use->job->arena, slice_of(scan_text(entry.value, &use->job->arena)));
        words_add(&hosts, text_lower(host), &use->job->arena);
    }
    return hosts;
}

static struct capsule_plan plan_of(const struct tool_use *use)
{
    struct arena *arena = &use->job->arena;
    struct json limits = scan_get(use->input, "limits"), requests = scan_get(limits, "subRequests");
    const char *root = path_from_root(input_text(use, "artifactRoot")
                                          ?: arena_format(arena, "/runs/%s/artifacts/search-code", run_id(use->run)),
                                      arena);
    return (struct capsule_plan){ slice_of(input_text(use, "code") ?: ""),
                                  .root = root,
                                  .artifact_root = root,
                                  .hosts = hosts_of(use),
                                  .search_tool = search_tool_of(use),
                                  .timeout_ms = input_timeout_ms(use, number_or(settings_of(use)->timeout, TIMEOUT_MS)),
                                  .cpu_ms = scan_number(scan_get(limits, "cpuMs")),
                                  .requests_max = { lesser(scan_number(requests), REQUESTS_MAX),
                                                    requests.kind == KIND_NUMBER } };
}

static bool require(struct tool_use *use)
{
    struct capsule_plan plan = plan_of(use);
    const char *provider = input_text(use, "searchProvider");
    if (!plan.code.data[strspn(plan.code.data, " \t\r\n")])
        return fail(&use->job->error, STATUS_INVALID_PARAMS, "the code is blank");
    if (provider && !slice_is(slice_of(plan.search_tool), provider))
        return fail(&use->job->error, STATUS_UNSUPPORTED, "there is no search provider %.100s", provider);
    tool_require(use, (struct requirement){ EXECUTION, .action = "execute" });
    tool_require(use, (struct requirement){ RUNTIME_JAVASCRIPT, .action = "execute" });
    if (plan.search_tool)
        tool_require(use, searching(plan.search_tool));
    for (size_t index = 0; index < plan.hosts.count; index++)
        tool_require(use, (struct requirement){ HTTP_EGRESS, plan.hosts.items[index], .action = "fetch" });
    require_path(use, use->run->plan.workspace, plan.root, "write");
    /* Any other root may hold more than the code's own files, and ctx.workspace reads them. */
    if (input_text(use, "artifactRoot"))
        require_path(use, use->run->plan.workspace, plan.root, "read");
    return true;
}

static const char *result_name_of(const struct tool_use *use)
{
    const char *given = input_text(use, "resultArtifactName") ?: "", *slash = strrchr(given, '/');
    char *name = arena_format(&use->job->arena, "%.*s", RESULT_NAME_SIZE_MAX, slash ? slash + 1 : given);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) || strchr("._", *letter) ? *letter : '-';
    return name[strspn(name, ".")] ? name : "search-code-result.json";
}

static struct slice describe_input(const struct tool_use *use, const struct capsule_plan *plan, struct buffer *out)
{
    const struct run *run = use->run;
    emit_open(out, NULL, '{');
    emit_text(out, "agentId", run->agent);
    emit_text(out, "workspaceId", run->plan.workspace);
    emit_text(out, "runId", run_id(run));
    emit_text(out, "modelId", run->plan.model);
    words_emit(words_of(scan_get(use->input, "queries"), &use->job->arena), "queries", out);
    words_emit(plan->hosts, "allowedHosts", out);
    emit_text(out, "artifactRoot", plan->root);
    emit_text(out, "resultArtifactName", result_name_of(use));
    emit_raw(out, "metadata", scan_get(use->input, "metadata").text);
    emit_close(out, '}');
    return buffer_slice(out);
}

static void emit_outcome(struct capsule_outcome *outcome, struct buffer *out, struct arena *arena)
{
    buffer_append_text(out, "{\"status\":200,\"headers\":{\"content-type\":\"application/json\"}");
    emit_raw(out, "result", buffer_slice(&outcome->result));
    buffer_format(out, ",\"artifacts\":[%s]", buffer_text(&outcome->artifacts));
    emit_string_if(out, "output", buffer_slice(&outcome->output));
    emit_text(out, "body", arena_format(arena, "{\"ok\":true,\"result\":%s}", buffer_text(&outcome->result)));
    emit_close(out, '}');
}

static bool run_code(struct tool_use *use)
{
    CAPSULE_OUTCOME_AUTO struct capsule_outcome outcome = { 0 };
    BUFFER_AUTO struct buffer input = { 0 };
    struct capsule_plan plan = plan_of(use);
    plan.input = describe_input(use, &plan, &input);
    if (!capsule_run(use->run, &plan, &outcome, &use->job->error) ||
        !capsule_save(use->run, &plan, result_name_of(use), buffer_slice(&outcome.result), "application/json", &outcome,
                      &use->job->error))
        return false;
    emit_outcome(&outcome, use->output, &use->job->arena);
    return true;
}

/* clang-format off */
const struct tool code_tool = {
    "search.code.run",
    "Run JavaScript: the body of an async function of ctx, whose return value you get. It has no network and no files "
    "but through ctx.search.search(query), .fetchJson(url, init) and .fetchText(url, init); ctx.workspace.read(path), "
    ".write(path, data) and .append(path, data); ctx.runtime.log(level, message) and .artifact(name, data); and "
    "ctx.tools.list() and .use({tool, input}). ctx.input has the queries and the metadata.",
    SCHEMA({"type":"object","additionalProperties":false,"required":["code"],"properties":{
            "code":{"type":"string"},
            "queries":{"type":"array","items":{"type":"string"}},
            "allowedHosts":{"type":"array","maxItems":64,"items":{"type":"string"},
                            "description":"Each host that it fetches from, with the port if the URL has one"},
            "searchProvider":{"type":"string"},"artifactRoot":{"type":"string"},"resultArtifactName":{"type":"string"},
            "timeoutMs":{"type":"integer"},"metadata":{"type":"object"},
            "limits":{"type":"object","additionalProperties":false,
                      "properties":{"cpuMs":{"type":"integer"},"subRequests":{"type":"integer"}}}}}),
    require, run_code, NULL, KINDS(EXECUTION, RUNTIME_JAVASCRIPT, WORKSPACE_PATH),
};
/* clang-format on */
