/* The operation log: adding to it, reading it, and watching it. */
#include <inttypes.h>

#include "common/clock.h"
#include "common/spelling.h"
#include "workspace/jobs/jobs.h"

enum {
    NOTE_SIZE_MAX = 64 * 1024,
    EMPTY_LOG_POLL_MS = 50,
};

struct viewer {
    struct workspace *workspace;
    const char *watched;
    uint64_t cursor, count;
};

static bool may_see(const struct viewer *viewer, struct json string, bool must_be_watched)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = path_normalize(spelling_read(string, &arena), &arena);
    return string.kind && (!must_be_watched || path_meets(path, viewer->watched)) &&
           access_may_see(&viewer->workspace->access, path, true);
}

/* What names no path, such as a rollback, concerns everybody; but an agent's own note is not for every other agent. */
static bool is_wanted(const struct viewer *viewer, struct json entry)
{
    const struct access *access = &viewer->workspace->access;
    struct json path = scan_get(entry, "path"), target = scan_get(entry, "targetPath"),
                paths = scan_get(entry, "paths");
    SCAN_EACH (changed, paths)
        if (may_see(viewer, changed.value, true))
            return true;
    if (path.kind || target.kind || scan_count(paths))
        return may_see(viewer, path, true) || may_see(viewer, target, true);
    return !scan_string_is(scan_get(entry, "type"), SLICE("log")) || access_may_read(access, "") ||
           scan_string_is(scan_get(entry, "by"), slice_of(access->holder));
}

static void emit_member(const struct viewer *viewer, struct json key, struct json value)
{
    struct buffer *out = viewer->workspace->result;
    bool is_path = scan_string_is(key, SLICE("path")) || scan_string_is(key, SLICE("targetPath"));
    if (scan_string_is(key, SLICE("paths"))) {
        emit_open(out, "paths", '[');
        SCAN_EACH (path, value)
            if (may_see(viewer, path.value, false))
                emit_raw(out, NULL, path.value.text);
        emit_close(out, ']');
    } else if (!is_path || may_see(viewer, value, false)) {
        buffer_format(out, ",%.*s:%.*s", SLICE_ARGS(key.text), SLICE_ARGS(value.text));
    }
}

static void emit_operation(const struct viewer *viewer, struct json entry)
{
    struct buffer *out = viewer->workspace->result;
    ARENA_AUTO struct arena arena = { 0 };
    emit_open(out, NULL, '{');
    emit_number(out, "seq", viewer->cursor);
    emit_text(out, "id", arena_format(&arena, "op-%" PRIu64, viewer->cursor));
    if (!scan_get(entry, "action").kind)
        emit_text(out, "action", arena_format(&arena, "workspace.%s", scan_text(scan_get(entry, "type"), &arena)));
    SCAN_EACH (member, entry)
        emit_member(viewer, member.key, member.value);
    emit_close(out, '}');
}

static bool is_full(const struct viewer *viewer)
{
    return viewer->count >= number_or(viewer->workspace->inputs.limit, PAGE_ROWS_DEFAULT) ||
           viewer->workspace->result->size > PAGE_SIZE_MAX;
}

/* An absent cursor starts at the oldest entry that is kept. */
static bool read_page(struct viewer *viewer, bool has_cursor, uint64_t wait_ms, bool *has_more)
{
    struct actor_job *job = viewer->workspace->job;
    struct json page = { 0 };
    /* A workspace's space is made by its first operation. */
    if (!workspace_read_log(viewer->workspace, (struct number){ viewer->cursor, has_cursor }, PAGE_ROWS_DEFAULT,
                            wait_ms, &page) &&
        (job->error.status != STATUS_NOT_FOUND || viewer->cursor ||
         !actor_sleep(job, lesser(wait_ms, EMPTY_LOG_POLL_MS))))
        return false;
    *has_more = false;
    SCAN_EACH (message, scan_get(page, "messages")) {
        if (is_full(viewer))
            break;
        struct json entry = scan_get(message.value, "payload");
        viewer->cursor = scan_number(scan_get(message.value, "seq"));
        *has_more = true;
        if (is_wanted(viewer, entry)) {
            emit_operation(viewer, entry);
            viewer->count++;
        }
    }
    return true;
}

static bool list_from(struct workspace *workspace, const char *key, struct number after, uint64_t *count)
{
    const struct inputs *inputs = &workspace->inputs;
    struct viewer viewer = { workspace, .cursor = after.value };
    uint64_t until_ms = clock_steady_ms() + lesser(inputs->wait.value, LOG_WAIT_MS_MAX);
    if (!access_path(workspace, inputs, inputs->path, "path", &viewer.watched))
        return false;
    emit_open(workspace->result, key, '[');
    for (bool has_more = true; !is_full(&viewer) && !viewer.count && (has_more || clock_left_ms(until_ms));)
        if (!read_page(&viewer, after.given || viewer.cursor, (uint64_t)clock_left_ms(until_ms), &has_more))
            return false;
    emit_close(workspace->result, ']');
    emit_number(workspace->result, "cursor", viewer.cursor);
    *count = viewer.count;
    return true;
}

bool log_list(struct workspace *workspace, const char *key, uint64_t *count)
{
    return list_from(workspace, key, workspace->inputs.after, count);
}

static bool run_watch(struct workspace *workspace)
{
    uint64_t count;
    return list_from(workspace, "events",
                     (struct number){ number_or(workspace->inputs.after, workspace->head.seq), true }, &count);
}

static bool add_path(struct workspace *workspace, struct update *update, const char *key, struct json string)
{
    const char *path;
    if (!string.kind)
        return true;
    if (!access_path(workspace, &workspace->inputs, string, key, &path) || !access_check_write(workspace, path))
        return false;
    path_emit(&update->entry, key, path);
    return true;
}

static bool plan_note(struct workspace *workspace, struct update *update, void *context)
{
    const struct inputs *inputs = &workspace->inputs;
    update->type = "log";
    emit_text(&update->entry, "action", inputs->action);
    if (inputs->payload.kind)
        emit_raw(&update->entry, "payload", inputs->payload.text);
    if (inputs->metadata.kind)
        emit_raw(&update->entry, "metadata", inputs->metadata.text);
    if (update->entry.size > NOTE_SIZE_MAX)
        return fail(workspace->error, STATUS_TOO_LARGE, "an entry of the log may have %d bytes", NOTE_SIZE_MAX);
    emit_text(workspace->result, "id", arena_format(workspace->arena, "op-%" PRIu64, update->now.version));
    emit_number(workspace->result, "seq", update->now.version);
    return add_path(workspace, update, "path", inputs->path) &&
           add_path(workspace, update, "targetPath", inputs->target);
}

static bool run_log(struct workspace *workspace)
{
    struct slice action = slice_of(workspace->inputs.action);
    if (!action.size || slice_starts_with(action, SLICE("workspace.")))
        return fail(workspace->error, STATUS_INVALID_PARAMS,
                    "give an action; those that start with 'workspace.' are Shoal's own");
    return workspace_update(workspace, plan_note, NULL, 0);
}

WORKSPACE_JOB(watch, OPEN_LOG)
WORKSPACE_JOB(log, OPEN_EXISTING)

const struct actor_method workspace_log_jobs[] = {
    { "workspace.watch", job_watch },
    { "workspace.log", job_log },
    { 0 },
};
