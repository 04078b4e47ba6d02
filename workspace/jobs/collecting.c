/* gc. It has a workspace to itself, so no job can be between writing an object and naming it in Redis. */
#include <fcntl.h>
#include <unistd.h>

#include "common/tree.h"
#include "workspace/jobs/jobs.h"
#include "workspace/sync/layers.h"

enum {
    /* Of automatic checkpoints, and of branches that merged without a conflict. */
    RECORDS_KEPT = 200,
    PRUNED_AT_ONCE = 1000,
};

struct collection {
    struct sweep sweep;
    struct words pruned; /* Keys. */
    struct words running;
};

static bool is_prunable(struct json record)
{
    return scan_is_true(scan_get(record, "automatic")) ||
           (scan_string_is(scan_get(record, "state"), SLICE("merged")) && !scan_get(record, "replaced").kind);
}

static bool mark_trees(struct sweep *sweep, struct json record)
{
    static const char *const keys[] = { "tree", "start", "base", "offer", "replaced", "kept" };
    struct json origin = scan_get(record, "origin");
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        if (!sweep_mark(sweep, tree_of(record, keys[index])))
            return false;
    return origin.kind != KIND_OBJECT || mark_trees(sweep, origin);
}

static bool mark_records(struct workspace *workspace, const char *prefix, struct collection *collection)
{
    struct arena *arena = workspace->arena;
    struct json records;
    size_t prunable = 0;
    if (!workspace_get_all(workspace, prefix, &records))
        return false;
    SCAN_EACH (entry, records)
        prunable += is_prunable(entry.value);
    SCAN_EACH (entry, records) {
        const char *name = scan_text(scan_get(entry.value, "branch"), arena);
        if (scan_string_is(scan_get(entry.value, "state"), SLICE("running")))
            words_add(&collection->running, name, arena);
        if (is_prunable(entry.value) && prunable-- > RECORDS_KEPT && collection->pruned.count < PRUNED_AT_ONCE)
            words_add(&collection->pruned,
                      *name ? arena_format(arena, BRANCH_PREFIX "%s", name)
                            : checkpoint_key(scan_text(scan_get(entry.value, "ref"), arena), arena),
                      arena);
        else if (!mark_trees(&collection->sweep, entry.value))
            return false;
    }
    return true;
}

static bool plan_prune(struct workspace *workspace, struct update *update, void *context)
{
    const struct words *keys = context;
    update->type = keys->count ? "prune" : NULL;
    emit_number(&update->entry, "count", keys->count);
    for (size_t index = 0; index < keys->count; index++)
        if (!update_write(workspace, update, keys->items[index], (struct json){ 0 }))
            return false;
    return true;
}

/* Every run has had a lock file, and one that was cut short may have left more. */
static void release_ended_runs(struct workspace *workspace, struct words running)
{
    ARENA_AUTO struct arena arena = { 0 };
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, arena_format(&arena, "%s/runs", workspace->home));
    for (const char *file; (file = listing_next(listing));) {
        const char *ending = strrchr(file, '.');
        const char *name =
            ending && strcmp(ending, ".lock") == 0 ? arena_format(&arena, "%.*s", (int)(ending - file), file) : NULL;
        if (name && !paths_cover(running, name)) {
            branch_release_files(workspace, name);
            unlinkat(dirfd(listing), file, 0);
        }
    }
}

static bool collect(struct workspace *workspace, struct collection *collection)
{
    struct sweep *sweep = &collection->sweep;
    const struct head *head = &workspace->head;
    if (!sweep_mark(sweep, head->tree) || !sweep_mark(sweep, head->stamp.children) ||
        !mark_trees(sweep, head->origin) || !mark_records(workspace, CHECKPOINT_PREFIX, collection) ||
        !mark_records(workspace, BRANCH_PREFIX, collection))
        return false;
    if (workspace->inputs.dry_run.value)
        return sweep_finish(sweep, true);
    release_ended_runs(workspace, collection->running);
    return workspace_update(workspace, plan_prune, &collection->pruned, 0) && sweep_finish(sweep, false) &&
           layers_collect(&workspace->objects, sweep);
}

static bool collect_named(struct workspace *workspace, const char *name)
{
    struct buffer *out = workspace->result;
    struct collection collection = { 0 };
    sweep_init(&collection.sweep, &workspace->objects);
    bool collected = workspace_open(workspace, name, OPEN_ALONE) && collect(workspace, &collection);
    emit_open(out, NULL, '{');
    emit_text(out, "workspace", name);
    emit_number(out, "objects", collection.sweep.dead_count);
    emit_number(out, "bytes", collection.sweep.dead_bytes);
    emit_number(out, "records", collection.pruned.count);
    emit_string_if(out, "skipped", slice_of(collected ? NULL : workspace->error->text));
    emit_close(out, '}');
    sweep_fini(&collection.sweep);
    workspace_close(workspace);
    return collected;
}

/* One workspace that is busy or damaged does not keep the others from their turn. */
static bool run_gc(struct workspace *workspace)
{
    const char *only = workspace->inputs.workspace;
    struct json entries = { 0 };
    emit_open(workspace->result, "workspaces", '[');
    if (only ? !collect_named(workspace, only) && workspace->error->status != STATUS_LOCKED
             : !state_list(workspace->job, REGISTRY_SPACE, NO_SLICE, &entries))
        return false;
    SCAN_EACH (entry, entries) {
        const char *name = scan_text(scan_get(entry.value, "key"), workspace->arena);
        if (!scan_get(scan_get(entry.value, "value"), "deleting").kind)
            collect_named(workspace, name);
        else if (!workspace->inputs.dry_run.value && !workspace_delete(workspace, name, true))
            return false;
    }
    emit_close(workspace->result, ']');
    return true;
}

WORKSPACE_JOB(gc, OPEN_NOTHING)

const struct actor_method workspace_collecting_jobs[] = { { "workspace.gc", job_gc }, { 0 } };
