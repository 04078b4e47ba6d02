/* Removing old runs' files. It goes by age and not by number, so that no flood of runs can push a trail out. */
#include "common/actor_state.h"
#include "common/clock.h"
#include "common/log.h"
#include "session/harness/job.h"
#include "session/harness/supervisor/batch.h"
#include "session/harness/supervisor/run.h"
#include "session/harness/tools/workspace.h"

#define PRUNED_SPACE "@pruned"
#define RUN_PREFIX "run_"
#define INDEX_START "{\"id\":\""

enum {
    INTERVAL_MS = 60 * 60 * 1000,
    PAGE_ROWS = 200,
};

struct pruning {
    struct actor_job *job;
    const char *workspace;
    uint64_t before_ms;
    struct json going; /* The records of the runs that have not ended. */
};

static bool is_expired(const struct pruning *pruning, const char *id)
{
    if (!slice_starts_with(slice_of(id), SLICE(RUN_PREFIX)))
        return false;
    SCAN_EACH (record, pruning->going)
        if (scan_string_is(scan_get(record.value, "key"), slice_of(id)))
            return false;
    char *end;
    return strtoull(id + strlen(RUN_PREFIX), &end, 36) < pruning->before_ms && *end == '_';
}

/* `page` is the one before, or absent. */
static bool list_next(const struct pruning *pruning, const char *directory, struct json *page)
{
    BUFFER_AUTO struct buffer members = { 0 };
    emit_text(&members, "path", directory);
    emit_raw(&members, "start", scan_get(*page, "next").text);
    emit_number(&members, "limit", PAGE_ROWS);
    return workspace_ask(pruning->job, pruning->workspace, "workspace.list", buffer_slice(&members), page);
}

/* Ids sort by time, so a page with nothing to remove is the last that matters. */
static bool prune_directory(const struct pruning *pruning, const char *directory)
{
    for (struct json page = { 0 }; !page.kind || scan_get(page, "next").kind == KIND_STRING;) {
        BUFFER_AUTO struct buffer removals = { 0 };
        if (!list_next(pruning, directory, &page))
            return false;
        SCAN_EACH (entry, scan_get(page, "entries")) {
            if (!is_expired(pruning, scan_text(scan_get(entry.value, "name"), &pruning->job->arena)))
                continue;
            emit_raw(&removals, NULL, SLICE("{\"op\":\"remove\",\"recursive\":true,\"missingOk\":true"));
            emit_raw(&removals, "path", scan_get(entry.value, "path").text);
            emit_close(&removals, '}');
        }
        if (!removals.size)
            break;
        if (!batch_commit(pruning->job, pruning->workspace, buffer_slice(&removals)))
            return false;
    }
    return true;
}

static bool prune_agents(const struct pruning *pruning)
{
    struct arena *arena = &pruning->job->arena;
    for (struct json page = { 0 }; !page.kind || scan_get(page, "next").kind == KIND_STRING;) {
        if (!list_next(pruning, "/agents", &page))
            return false;
        SCAN_EACH (entry, scan_get(page, "entries"))
            if (scan_string_is(scan_get(entry.value, "type"), SLICE("directory")) &&
                !prune_directory(pruning,
                                 arena_format(arena, "%s/runs", scan_text(scan_get(entry.value, "path"), arena))))
                return false;
    }
    return true;
}

/* Runs append to it meanwhile, so it is moved whole once its first line has expired. */
static bool rotate_index(const struct pruning *pruning)
{
    struct actor_job *job = pruning->job;
    struct json head;
    if (!workspace_ask(job, pruning->workspace, "workspace.read", SLICE("\"path\":\"" INDEX_PATH "\",\"length\":32"),
                       &head))
        return job->error.status == STATUS_NOT_FOUND;
    const char *line = scan_text(scan_get(head, "text"), &job->arena);
    return !slice_starts_with(slice_of(line), SLICE(INDEX_START)) || !is_expired(pruning, line + strlen(INDEX_START)) ||
           workspace_ask(job, pruning->workspace, "workspace.move",
                         SLICE("\"from\":\"" INDEX_PATH "\",\"to\":\"/runs/index.old.jsonl\",\"overwrite\":true"),
                         &head);
}

/* Of the runs that end together, on any broker, one gets the turn. */
static bool take_turn(struct actor_job *job, const char *workspace, uint64_t interval_ms)
{
    struct state_entry last;
    uint64_t now_ms = clock_wall_ms();
    return state_get(job, PRUNED_SPACE, slice_of(workspace), &last) &&
           now_ms >= scan_number(last.value) + interval_ms &&
           state_set(job, PRUNED_SPACE, slice_of(workspace),
                     slice_of(arena_format(&job->arena, "%ju", (uintmax_t)now_ms)), IF_VERSION(last.version));
}

void runs_prune(const struct run *run)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(run->job, -1);
    struct harness_settings settings;
    if (!job_read_settings(&job, &settings))
        return;
    uint64_t retention_ms = lesser(settings.run_retention.value, clock_wall_ms());
    struct pruning pruning = { &job, run->plan.workspace, clock_wall_ms() - retention_ms };
    if (take_turn(&job, pruning.workspace, lesser(retention_ms, INTERVAL_MS)) &&
        !(state_list(&job, RUNS_SPACE, NO_SLICE, &pruning.going) && prune_agents(&pruning) &&
          prune_directory(&pruning, "/runs") && rotate_index(&pruning)))
        log_warning("cannot remove old runs: %s", job.error.text);
}
