#include "session/harness/tools/capsule_calls.h"

#include <ctype.h>

#include "common/actor_http.h"
#include "common/encoding.h"
#include "common/file.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/text.h"
#include "session/harness/tools/built_in.h"
#include "session/harness/tools/workspace.h"

#define DENY(use, ...) fail(&(use)->job->error, STATUS_FORBIDDEN, __VA_ARGS__)

enum {
    REQUESTS_MAX = 100,
    FETCHED_SIZE_MAX = 4 << 20,
    LOGGED_SIZE_MAX = 2000,
};

/* A call is a use of one of the tools in `bindings`, with the capsule as its context. */
static struct capsule *capsule_of(const struct tool_use *use)
{
    return use->tool->context;
}

static struct requirement *touched(const struct tool_use *use)
{
    return BUFFER_ITEMS(&use->requirements, struct requirement);
}

static bool count_request(struct tool_use *use)
{
    struct capsule *capsule = capsule_of(use);
    uint64_t count_max = number_or(capsule->plan->requests_max, REQUESTS_MAX);
    return ++capsule->request_count <= count_max ||
           fail(&use->job->error, STATUS_LIMIT_REACHED, "the code may search and fetch %ju times",
                (uintmax_t)count_max);
}

static struct slice data_of(const struct tool_use *use, struct buffer *bytes)
{
    base64_decode(bytes, scan_string(scan_get(use->input, "data"), &use->job->arena));
    return buffer_slice(bytes);
}

static bool check_path(struct tool_use *use)
{
    struct arena *arena = &use->job->arena;
    const char *root = capsule_of(use)->plan->root, *given = input_text(use, "path") ?: "";
    const char *path = path_from_root(*given == '/' ? given : arena_format(arena, "%s/%s", root, given), arena);
    require_path(use, use->run->plan.workspace, path, strcmp(use->tool->name, "workspace.read") ? "write" : "read");
    return (path_is_within(path, root) && !run_protects(use->run, touched(use))) ||
           DENY(use, "ctx.workspace does not reach %.200s; its root is %.200s", path, root);
}

static bool refuse_listing(struct tool_use *use)
{
    return DENY(use, "code mode has no %s", use->tool->name);
}

static bool read_file(struct tool_use *use)
{
    BUFFER_AUTO struct buffer content = { 0 };
    if (!workspace_read_whole(use->job, use->run->plan.workspace, touched(use)->scope, &content))
        return false;
    emit_string(use->output, NULL, buffer_slice(&content));
    return true;
}

static bool put_file(struct tool_use *use)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    struct json entry;
    if (!workspace_put(use->job, use->run->plan.workspace, use->tool->name, touched(use)->scope, data_of(use, &bytes),
                       &entry))
        return false;
    buffer_append(use->output, entry.text);
    return true;
}

static const char *url_part(CURLU *url, CURLUPart which, struct arena *arena)
{
    char *part = NULL;
    curl_url_get(url, which, &part, 0);
    const char *copy = part ? arena_text(arena, slice_of(part)) : NULL;
    curl_free(part);
    return copy;
}

/* By the parser that will fetch it, so that the two cannot disagree. NULL unless it is a plain HTTP URL. */
static char *host_of(const char *text, struct arena *arena)
{
    CURLU *url = curl_url();
    bool is_read =
        text && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK && !url_part(url, CURLUPART_USER, arena);
    const char *scheme = url_part(url, CURLUPART_SCHEME, arena), *port = url_part(url, CURLUPART_PORT, arena);
    char *host = is_read && slice_lists(SLICE("http,https"), ',', slice_of(scheme))
                     ? arena_format(arena, "%s%s%s", url_part(url, CURLUPART_HOST, arena), port ? ":" : "", port ?: "")
                     : NULL;
    curl_url_cleanup(url);
    return host ? text_lower(host) : NULL;
}

static bool check_fetch(struct tool_use *use)
{
    const char *host = host_of(input_text(use, "url"), &use->job->arena);
    if (!host)
        return fail(&use->job->error, STATUS_INVALID_PARAMS, "a URL must be http or https, with no user in it");
    tool_require(use, (struct requirement){ HTTP_EGRESS, host, .action = "fetch" });
    return words_have(capsule_of(use)->plan->hosts, host) ? count_request(use)
                                                          : DENY(use, "%.200s is not in allowedHosts", host);
}

/* Behind one address there are often other hosts, and other framing would smuggle a second request. */
static bool describe_fetch(struct tool_use *use, struct http_request *request)
{
    struct arena *arena = &use->job->arena;
    struct words headers = { 0 };
    char *verb = arena_text(arena, slice_of(input_text(use, "method") ?: "GET"));
    for (char *letter = verb; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    if (!slice_lists(SLICE("GET,POST,PUT,PATCH,DELETE"), ',', slice_of(verb)))
        return DENY(use, "the method must be GET, POST, PUT, PATCH or DELETE");
    SCAN_EACH (entry, scan_get(use->input, "headers")) {
        const char *name = scan_text(entry.key, arena);
        if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-")] ||
            slice_lists(SLICE("host,content-length,transfer-encoding,connection,upgrade"), ',', slice_of(name)))
            return DENY(use, "the code may not set the header %.60s", name);
        words_add(&headers, arena_format(arena, "%s: %s", name, scan_text(entry.value, arena)), arena);
    }
    request->verb = verb;
    request->headers = headers.items;
    return true;
}

static bool fetch(struct tool_use *use)
{
    HTTP_CLIENT_AUTO struct http_client client = { use->job->cancelled };
    HTTP_REPLY_AUTO struct http_reply reply = { 0 };
    BUFFER_AUTO struct buffer bytes = { 0 };
    struct http_request request = { .url = input_text(use, "url"),
                                    .body = data_of(use, &bytes),
                                    .peer = touched(use)->id,
                                    .size_max = FETCHED_SIZE_MAX,
                                    .is_public_only =
                                        !toolbox_grants(use->run->plan.toolbox, touched(use), policy_grants_by_name) };
    if (!describe_fetch(use, &request) || !http_send(&client, &request, &reply, &use->job->error))
        return false;
    emit_string(use->output, NULL, buffer_slice(&reply.body));
    return true;
}

static bool check_search(struct tool_use *use)
{
    const char *tool = capsule_of(use)->plan->search_tool;
    tool_require(use, (struct requirement){ "external.search", tool, .action = "query" });
    return tool ? count_request(use) : DENY(use, "no search is configured and granted");
}

static bool search(struct tool_use *use)
{
    BUFFER_AUTO struct buffer input = { 0 };
    emit_open(&input, NULL, '{');
    emit_raw(&input, "query", scan_get(use->input, "query").text);
    emit_close(&input, '}');
    return run_use_until(use->run, use->job->cancelled, touched(use)->id, buffer_slice(&input), NULL, use->output,
                         &use->job->error);
}

static bool log_message(struct tool_use *use)
{
    BUFFER_AUTO struct buffer metadata = { 0 };
    struct slice level = slice_of(input_text(use, "level"));
    struct slice message = slice_head(slice_of(input_text(use, "message") ?: ""), LOGGED_SIZE_MAX);
    if (!slice_lists(SLICE("debug,info,warn,error"), ',', level))
        return fail(&use->job->error, STATUS_INVALID_PARAMS, "the level must be debug, info, warn or error");
    emit_open(&metadata, NULL, '{');
    emit_string(&metadata, "level", level);
    emit_string(&metadata, "message", message);
    emit_close(&metadata, '}');
    run_tell(use->run, "capsule", "dynamic-worker.log", arena_text(&use->job->arena, message));
    return run_audit(use->run, "dynamic_worker.log", buffer_slice(&metadata), &use->job->error);
}

static const char *without_dot_segments(const char *name, struct arena *arena)
{
    BUFFER_AUTO struct buffer kept = { 0 };
    for (struct slice rest = slice_of(name); rest.size;) {
        struct slice segment = slice_split(&rest, '/');
        if (segment.size && !slice_is(segment, ".") && !slice_is(segment, ".."))
            buffer_format(&kept, "%s%.*s", kept.size ? "/" : "", SLICE_ARGS(segment));
    }
    return kept.size ? arena_text(arena, buffer_slice(&kept)) : "artifact";
}

bool capsule_save(struct run *run, const struct capsule_plan *plan, const char *name, struct slice bytes,
                  const char *media_type, struct capsule_outcome *outcome, struct error *error)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, run->cancelled);
    name = without_dot_segments(name, &job.arena);
    const char *path = arena_format(&job.arena, "%s/%s", plan->artifact_root, name);
    if (!workspace_put(&job, run->plan.workspace, "workspace.write", path, bytes, &(struct json){ 0 }))
        return subjob_fail(&job, error);
    emit_open(&job.result, NULL, '{');
    emit_text(&job.result, "name", name);
    emit_text(&job.result, "path", path);
    emit_string_if(&job.result, "mediaType", slice_head(slice_of(media_type), 200));
    emit_number(&job.result, "size", bytes.size);
    emit_close(&job.result, '}');
    emit_raw(&outcome->artifacts, NULL, buffer_slice(&job.result));
    run_tell(run, "capsule", "dynamic-worker.artifact", path);
    return run_audit(run, "dynamic_worker.artifact", buffer_slice(&job.result), error);
}

static bool save_artifact(struct tool_use *use)
{
    struct capsule *capsule = capsule_of(use);
    BUFFER_AUTO struct buffer bytes = { 0 };
    size_t size_before = capsule->outcome->artifacts.size;
    if (!capsule_save(use->run, capsule->plan, input_text(use, "name"), data_of(use, &bytes),
                      input_text(use, "mediaType"), capsule->outcome, &use->job->error))
        return false;
    buffer_append(use->output,
                  slice_after(buffer_slice(&capsule->outcome->artifacts), size_before + (size_before > 0)));
    return true;
}

static bool list_tools(struct tool_use *use)
{
    emit_open(use->output, NULL, '[');
    bool is_listed = toolbox_describe(use->run->plan.toolbox, use->job, use->output);
    emit_close(use->output, ']');
    return is_listed;
}

static bool use_tool(struct tool_use *use)
{
    struct json input = scan_get(use->input, "input");
    return run_use_until(use->run, use->job->cancelled, input_text(use, "tool") ?: "",
                         input.kind > KIND_NULL ? input.text : NO_SLICE, input_text(use, "reason"), use->output,
                         &use->job->error);
}

/* Those without a check keep their own trail. */
static const struct tool bindings[] = {
    { "workspace.read", .require = check_path, read_file },
    { "workspace.write", .require = check_path, put_file },
    { "workspace.append", .require = check_path, put_file },
    { "http.fetch", .require = check_fetch, fetch },
    { "search.query", .require = check_search, search },
    { "runtime.log", .run = log_message },
    { "runtime.artifact", .run = save_artifact },
    { "tools.list", .run = list_tools },
    { "tools.use", .run = use_tool },
};

static bool carry_out(struct tool_use *use)
{
    const struct tool *binding = use->tool;
    struct error *error = &use->job->error;
    if (!binding->require)
        return binding->run(use);
    if (binding->require(use))
        return run_audit_use(use, arena_format(&use->job->arena, "op.%s", binding->name), NULL, error) &&
               binding->run(use);
    run_audit_use(use, "op.refused", error->text, &(struct error){ 0 });
    return false;
}

void capsule_end_line(struct buffer *lines, size_t start)
{
    text_join_lines(lines, start);
    buffer_append_text(lines, "}\n");
}

void capsule_serve(struct capsule *capsule, struct json message, struct buffer *answers)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(capsule->run->job, capsule->ended);
    struct tool binding = { arena_format(&job.arena, "%.60s", scan_text(scan_get(message, "method"), &job.arena)),
                            .require = refuse_listing };
    for (size_t index = 0; index < COUNT_OF(bindings); index++)
        if (strcmp(binding.name, bindings[index].name) == 0)
            binding = bindings[index];
    binding.context = capsule;
    struct tool_use use = { &job, capsule->run, &binding, scan_get(message, "params"), .output = &job.result };
    size_t start = answers->size;
    buffer_format(answers, "{\"id\":%ju", (uintmax_t)scan_number(scan_get(message, "id")));
    if (carry_out(&use)) {
        emit_raw(answers, "result", buffer_slice(&job.result));
    } else {
        emit_open(answers, "error", '{');
        emit_text(answers, "reason", status_reason(job.error.status));
        emit_text(answers, "message", job.error.text);
        emit_close(answers, '}');
    }
    capsule_end_line(answers, start);
    buffer_fini(&use.requirements);
}
