/* A run's files in its workspace, at Sandbank's paths. */
#include "common/clock.h"
#include "common/file.h"
#include "session/harness/supervisor/batch.h"
#include "session/harness/supervisor/run.h"

enum {
    DIRECTORY_NAME_SIZE_MAX = 255,
};

/* The operations of one transaction, and the content of the next. */
struct writes {
    struct run *run;
    struct actor_job *job;
    struct buffer operations, content;
};

const char *agent_directory(const char *agent, struct arena *arena)
{
    char *name = arena_format(arena, "%s%s", agent[strspn(agent, ".")] ? "" : "_", agent);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    size_t size = strnlen(name, DIRECTORY_NAME_SIZE_MAX);
    while ((name[size] & 0xc0) == 0x80)
        size--;
    return arena_format(arena, "/agents/%.*s", (int)size, name);
}

const char *run_path(const struct run *run, const char *name, struct arena *arena)
{
    return arena_format(arena, "%s/runs/%s/%s", agent_directory(run->agent, arena), run_id(run), name);
}

static const char *public_path(const struct run *run, const char *name, struct arena *arena)
{
    return arena_format(arena, "/runs/%s/%s", run_id(run), name);
}

bool run_protects(const struct run *run, const struct requirement *requirement)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (strcmp(requirement->kind, WORKSPACE_PATH) != 0 || !slice_is(slice_of(requirement->id), run->plan.workspace))
        return false;
    const char *path = path_from_root(requirement->scope, &arena);
    if (path_is_within(path, agent_directory(run->agent, &arena)))
        return strcmp(requirement->action, "read") != 0;
    const char *own = public_path(run, "", &arena);
    if (slice_starts_with(slice_of(path), slice_of(own)))
        return strcmp(requirement->action, "read") != 0 &&
               (path_is_within(path, public_path(run, "request.json", &arena)) ||
                path_is_within(path, public_path(run, "assistant.md", &arena)));
    return !*path || path_is_within(path, "/agents") || path_is_within(path, "/runs") ||
           path_is_within(path, "/.sandbank");
}

static void add(struct writes *writes, const char *operation, const char *path, struct slice content)
{
    emit_open(&writes->operations, NULL, '{');
    emit_text(&writes->operations, "op", operation);
    emit_text(&writes->operations, "path", path);
    emit_string(&writes->operations, "text", content.data ? content : SLICE(""));
    emit_close(&writes->operations, '}');
}

static struct buffer *open_object(struct writes *writes)
{
    writes->content.size = 0;
    emit_open(&writes->content, NULL, '{');
    return &writes->content;
}

static void add_object(struct writes *writes, const char *operation, const char *path)
{
    buffer_append_text(&writes->content, "}\n");
    add(writes, operation, path, buffer_slice(&writes->content));
}

static void add_own(struct writes *writes, const char *name)
{
    add_object(writes, "write", run_path(writes->run, name, &writes->job->arena));
}

static bool commit(struct writes *writes)
{
    struct run *run = writes->run;
    if (run->trail.size)
        add(writes, "append", run_path(run, "audit.jsonl", &writes->job->arena), buffer_slice(&run->trail));
    bool is_stored = batch_commit(writes->job, run->plan.workspace, buffer_slice(&writes->operations));
    run->trail.size = is_stored ? 0 : run->trail.size;
    buffer_fini(&writes->operations);
    buffer_fini(&writes->content);
    return is_stored || fail_within(&writes->job->error, "cannot store the run's files");
}

static struct buffer *emit_state(const struct run *run, const char *status, struct buffer *out)
{
    emit_text(out, "agentId", run->agent);
    emit_text(out, "workspaceId", run->plan.workspace);
    emit_text(out, "runId", run_id(run));
    emit_text(out, "modelId", run->plan.model);
    emit_text(out, "status", status);
    emit_text(out, "startedAt", run->started_at);
    emit_string_if(out, "checkpoint", slice_of(run->checkpoint));
    return out;
}

static struct buffer *open_index_line(struct writes *writes, const char *status, const char *time_key)
{
    struct buffer *line = open_object(writes);
    emit_text(line, "id", run_id(writes->run));
    emit_time(line, time_key, clock_wall_ms());
    emit_text(line, "status", status);
    return line;
}

/* The index gets its opening line with the first state, so that each closing line has one. */
bool run_write_start(struct run *run, struct actor_job *job)
{
    struct writes writes = { run, job };
    emit_state(run, "running", open_object(&writes));
    add_own(&writes, "state.json");
    if (run->plan.is_public) {
        emit_text(open_index_line(&writes, "started", "createdAt"), "agentId", run->agent);
        emit_text(&writes.content, "model", run->plan.model);
        add_object(&writes, "append", INDEX_PATH);
    }
    return commit(&writes);
}

static void add_request(struct writes *writes, struct slice input)
{
    const struct run *run = writes->run;
    struct buffer *request = open_object(writes);
    emit_text(request, "runId", run_id(run));
    emit_text(request, "agentId", run->agent);
    emit_text(request, "modelId", run->plan.model);
    emit_text(request, "createdAt", run->started_at);
    emit_raw(request, "input", input);
    add_object(writes, "write", public_path(run, "request.json", &writes->job->arena));
}

bool run_write_input(struct run *run, struct actor_job *job, struct slice input)
{
    struct writes writes = { run, job };
    emit_state(run, "running", open_object(&writes));
    add_own(&writes, "state.json");
    emit_open(open_object(&writes), "run", '{');
    emit_close(emit_state(run, "running", &writes.content), '}');
    emit_raw(&writes.content, "input", input);
    add_own(&writes, "input.json");
    if (run->plan.is_public)
        add_request(&writes, input);
    return commit(&writes);
}

bool run_write_result(struct run *run, struct actor_job *job, struct slice text, struct slice metadata)
{
    struct writes writes = { run, job };
    emit_string(open_object(&writes), "text", text.data ? text : SLICE(""));
    if (metadata.size)
        emit_raw(&writes.content, "metadata", metadata);
    add_own(&writes, "result.json");
    emit_time(emit_state(run, "completed", open_object(&writes)), "completedAt", clock_wall_ms());
    add_own(&writes, "state.json");
    if (run->plan.is_public) {
        add(&writes, "write", public_path(run, "assistant.md", &job->arena), text);
        emit_number(open_index_line(&writes, "completed", "completedAt"), "outputBytes", text.size);
        add_object(&writes, "append", INDEX_PATH);
    }
    return commit(&writes);
}

bool run_write_failure(struct run *run, struct actor_job *job, const char *message)
{
    struct writes writes = { run, job };
    emit_time(emit_state(run, "failed", open_object(&writes)), "failedAt", clock_wall_ms());
    emit_text(&writes.content, "error", message);
    add_own(&writes, "state.json");
    if (run->plan.is_public) {
        emit_text(open_index_line(&writes, "failed", "failedAt"), "error", message);
        add_object(&writes, "append", INDEX_PATH);
    }
    return commit(&writes);
}

bool run_write_trail(struct run *run, struct actor_job *job)
{
    return commit(&(struct writes){ run, job });
}
