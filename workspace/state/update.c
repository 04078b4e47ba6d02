#include "workspace/state/update.h"

#include <inttypes.h>
#include <sys/file.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "workspace/state/locks.h"
#include "workspace/store/packs.h"
#include "workspace/sync/host.h"

enum {
    FORMAT = 1,
    LOCK_RECHECK_MS = 250, /* A lock's release is in the log, but its expiry is not. */
    PATHS_BYTES_MAX = 4096,
};

bool workspace_get(struct workspace *workspace, const char *key, struct json *value)
{
    struct state_entry entry;
    bool succeeded = state_get(workspace->job, workspace->space, slice_of(key), &entry);
    *value = entry.value.kind == KIND_OBJECT ? entry.value : (struct json){ 0 };
    return succeeded;
}

bool workspace_get_all(struct workspace *workspace, const char *prefix, struct json *values)
{
    BUFFER_AUTO struct buffer list = { 0 };
    if (!state_list(workspace->job, workspace->space, slice_of(prefix), values))
        return false;
    emit_open(&list, NULL, '[');
    SCAN_EACH (entry, *values)
        if (scan_get(entry.value, "value").kind == KIND_OBJECT)
            emit_raw(&list, NULL, scan_get(entry.value, "value").text);
    *values = workspace_keep(workspace, &list, ']');
    return true;
}

bool workspace_read_log(struct workspace *workspace, struct number after, uint64_t limit, uint64_t wait_ms,
                        struct json *page)
{
    BUFFER_AUTO struct buffer params = { 0 };
    emit_open(&params, NULL, '{');
    emit_text(&params, "sessionId", workspace->space);
    emit_text(&params, "pattern", "log");
    if (after.given)
        emit_number(&params, "after", after.value);
    emit_number(&params, "limit", limit);
    emit_number(&params, "wait", lesser(wait_ms, LOG_WAIT_MS_MAX));
    emit_close(&params, '}');
    return actor_ask(workspace->job, "topic.read", buffer_slice(&params), page);
}

static struct moment moment_of(struct json record, const char *key)
{
    struct json moment = scan_get(record, key);
    return (struct moment){ scan_number(scan_get(moment, "version")), scan_number(scan_get(moment, "ms")) };
}

static void emit_moment(struct buffer *out, const char *key, struct moment moment)
{
    emit_open(out, key, '{');
    emit_number(out, "version", moment.version);
    emit_number(out, "ms", moment.time_ms);
    emit_close(out, '}');
}

static bool read_head(struct workspace *workspace, bool *is_settled)
{
    struct state_entry stored;
    struct json page;
    workspace->head = (struct head){ .tree = empty_directory, .stamp.children = empty_directory };
    *is_settled = true;
    if (!state_get(workspace->job, workspace->space, SLICE("head"), &stored))
        return false;
    struct json record = stored.value;
    if (!stored.version)
        return true;
    if (scan_number(scan_get(record, "format")) != FORMAT)
        return fail(workspace->error, STATUS_UNSUPPORTED, "workspace '%s' is in a later release's format",
                    workspace->name);
    workspace->head =
        (struct head){ scan_number(scan_get(record, "seq")),
                       stored.version,
                       tree_of(record, "tree"),
                       { moment_of(record, "created"), moment_of(record, "modified"), tree_of(record, "stamps") },
                       scan_get(record, "locks"),
                       scan_get(record, "origin"),
                       scan_get(record, "entry"),
                       scan_get(record, "writes") };
    /* A cursor past the end of the log is refused. */
    *is_settled = workspace_read_log(workspace, (struct number){ workspace->head.seq, true }, 0, 0, &page) ||
                  workspace->error->status == STATUS_GAP;
    return *is_settled || workspace->error->status == STATUS_INVALID_PARAMS;
}

static bool settle(struct workspace *workspace)
{
    SCAN_EACH (write, workspace->head.writes) {
        struct slice key = scan_string(write.key, workspace->arena);
        if (!(write.value.kind == KIND_NULL
                  ? state_delete(workspace->job, workspace->space, key, ANY_VERSION)
                  : state_set(workspace->job, workspace->space, key, write.value.text, ANY_VERSION)))
            return false;
    }
    /* The key is for a publication that was still on its way when the last actor died. */
    const char *params = arena_format(
        workspace->arena, "{\"sessionId\":\"%s\",\"topic\":\"log\",\"key\":\"%" PRIu64 "\",\"payload\":%.*s}",
        workspace->space, workspace->head.seq, SLICE_ARGS(workspace->head.entry.text));
    return actor_call(workspace->job, "topic.publish", slice_of(params));
}

/* Returns the lock under which the head stays as it was read, or -1. */
static int hold_head(struct workspace *workspace)
{
    bool is_settled;
    int lock = host_lock(arena_format(workspace->arena, "%s/head.lock", workspace->home), LOCK_EX, workspace->error);
    if (lock >= 0 && !(read_head(workspace, &is_settled) && (is_settled || settle(workspace))))
        descriptor_close(&lock);
    return lock;
}

bool head_load(struct workspace *workspace)
{
    bool is_settled;
    if (!read_head(workspace, &is_settled))
        return false;
    DESCRIPTOR_AUTO int lock = is_settled ? -1 : hold_head(workspace);
    return is_settled || lock >= 0;
}

/* A new key is first stored as null, so that a full store refuses the operation rather than its second half. */
bool update_write(struct workspace *workspace, struct update *update, const char *key, struct json value)
{
    emit_foreign_key(&update->writes, slice_of(key));
    emit_raw(&update->writes, NULL, value.text);
    return !value.kind || state_set(workspace->job, workspace->space, slice_of(key), SLICE("null"), IF_VERSION(0)) ||
           workspace->error->status == STATUS_VERSION_CONFLICT;
}

static enum walk_step list_path(void *context, const struct change *change)
{
    struct buffer *paths = context;
    if (item_is_directory(change->before) && item_is_directory(change->after))
        return WALK_ENTER;
    path_emit(paths, NULL, change->path);
    return paths->size > PATHS_BYTES_MAX ? WALK_STOP : WALK_SKIP;
}

bool update_list_paths(struct workspace *workspace, struct update *update)
{
    BUFFER_AUTO struct buffer paths = { 0 };
    emit_open(&paths, NULL, '[');
    if (!changes_walk(&(struct walk){ &workspace->objects, list_path, &paths },
                      (struct change){ "", workspace->head.tree, update->tree }))
        return false;
    if (paths.size <= PATHS_BYTES_MAX)
        emit_raw(&update->entry, "paths", workspace_keep(workspace, &paths, ']').text);
    return true;
}

static void emit_head(struct buffer *out, const struct head *head)
{
    emit_open(out, NULL, '{');
    emit_number(out, "format", FORMAT);
    emit_number(out, "seq", head->seq);
    tree_emit(out, "tree", head->tree);
    tree_emit(out, "stamps", head->stamp.children);
    emit_moment(out, "created", head->stamp.created);
    emit_moment(out, "modified", head->stamp.modified);
    emit_raw(out, "locks", head->locks.text);
    emit_raw(out, "origin", head->origin.text);
    emit_raw(out, "entry", head->entry.text);
    emit_raw(out, "writes", head->writes.text);
    emit_close(out, '}');
}

static bool commit(struct workspace *workspace, struct update *update)
{
    BUFFER_AUTO struct buffer record = { 0 };
    const struct head *old = &workspace->head;
    emit_text(&update->entry, "type", update->type);
    emit_time(&update->entry, "createdAt", update->now.time_ms);
    emit_string_if(&update->entry, "by", slice_of(workspace->access.holder));
    struct head head = { update->now.version,
                         0,
                         update->tree,
                         old->stamp,
                         update->locks,
                         update->origin,
                         workspace_keep(workspace, &update->entry, '}'),
                         workspace_keep(workspace, &update->writes, '}') };
    if (!item_equals(old->tree, head.tree) &&
        !(locks_check_update(workspace, update) &&
          stamp_advance(&workspace->objects, &head.stamp, old->tree, head.tree, update->now)))
        return false;
    emit_head(&record, &head);
    if (!objects_flush(&workspace->objects) || !state_set(workspace->job, workspace->space, SLICE("head"),
                                                          buffer_slice(&record), IF_VERSION(old->key_version)))
        return false;
    workspace->head = head;
    if (!settle(workspace))
        return false;
    if (!packs_tidy(&workspace->objects))
        log_warning("workspace '%s': %s", workspace->name, workspace->error->text);
    return true;
}

static bool try_update(struct workspace *workspace, update_planner *plan, void *context)
{
    DESCRIPTOR_AUTO int lock = hold_head(workspace);
    const struct head *head = &workspace->head;
    struct update update = { { head->seq + 1, clock_wall_ms() }, NULL, NULL, head->tree, head->locks, head->origin };
    emit_open(&update.entry, NULL, '{');
    emit_open(&update.writes, NULL, '{');
    bool succeeded = lock >= 0 && plan(workspace, &update, context) && (!update.type || commit(workspace, &update));
    buffer_fini(&update.entry);
    buffer_fini(&update.writes);
    return succeeded;
}

bool workspace_update(struct workspace *workspace, update_planner *plan, void *context, uint64_t wait_ms)
{
    uint64_t until_ms = clock_steady_ms() + wait_ms;
    for (size_t result_size = workspace->result->size; !try_update(workspace, plan, context);) {
        uint64_t now_ms = clock_steady_ms();
        struct json page;
        workspace->result->size = result_size;
        if (workspace->error->status != STATUS_LOCKED || now_ms >= until_ms ||
            !workspace_read_log(workspace, (struct number){ workspace->head.seq, true }, 1,
                                lesser(until_ms - now_ms, LOCK_RECHECK_MS), &page))
            return false;
    }
    return true;
}
