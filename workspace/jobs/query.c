/* query: files, the log, text search, and the lists of checkpoints, branches, locks and grants. */
#include "common/spelling.h"
#include "workspace/jobs/jobs.h"
#include "workspace/state/locks.h"
#include "workspace/store/blob.h"

enum {
    LINE_SHOWN_MAX = 500,
};

struct search {
    struct page page;
    struct slice needle;
    uint64_t next_line, large_count;
};

static bool add_match(struct search *search, const char *path, uint64_t number, struct slice line)
{
    struct workspace *workspace = search->page.workspace;
    if (search->page.start && strcmp(path, search->page.start) == 0 && number < workspace->inputs.start_line.value)
        return true;
    search->next_line = number;
    if (!page_admit(&search->page, path))
        return false;
    emit_open(workspace->result, NULL, '{');
    path_emit(workspace->result, "path", path);
    emit_number(workspace->result, "line", number);
    line.size -= line.data[line.size - 1] == '\r';
    emit_string(workspace->result, "text", slice_head(line, LINE_SHOWN_MAX));
    emit_close(workspace->result, '}');
    return true;
}

static enum walk_step search_file(void *context, const struct change *change)
{
    struct search *search = context;
    struct workspace *workspace = search->page.workspace;
    struct slice needle = search->needle;
    BLOB_AUTO struct blob blob = { 0 };
    if (!access_may_see(&workspace->access, change->path, item_is_directory(change->after)))
        return WALK_SKIP;
    if (!item_is_file(change->after))
        return WALK_ENTER;
    if (!blob_open(&blob, &workspace->objects, &change->after.id))
        return WALK_FAIL;
    search->large_count += !blob.content.data;
    if (!blob.content.data || !blob_is_text(&blob) ||
        !memmem(blob.content.data, blob.content.size, needle.data, needle.size))
        return WALK_SKIP;
    uint64_t number = 1;
    for (struct slice rest = blob.content; rest.size; number++) {
        struct slice line = slice_split(&rest, '\n');
        if (memmem(line.data, line.size, needle.data, needle.size) && !add_match(search, change->path, number, line))
            return WALK_STOP;
    }
    return WALK_SKIP;
}

static bool query_search(struct workspace *workspace, uint64_t *count)
{
    const struct inputs *inputs = &workspace->inputs;
    struct search search = { .needle = spelling_read(inputs->text, workspace->arena) };
    struct change top = { 0 };
    if (!search.needle.size || memchr(search.needle.data, '\n', search.needle.size))
        return fail(workspace->error, STATUS_INVALID_PARAMS, "a search needs text, within one line");
    if (!access_path(workspace, inputs, inputs->path, "path", &top.path) ||
        !ref_resolve(workspace, inputs->ref, &top.after) ||
        !item_at(&workspace->objects, top.after, top.path, &top.after) || !page_open(&search.page, workspace, "rows") ||
        !changes_walk(&(struct walk){ &workspace->objects, search_file, &search, search.page.start }, top))
        return false;
    page_close(&search.page);
    if (search.page.next)
        emit_number(workspace->result, "nextLine", search.next_line);
    emit_number(workspace->result, "tooLarge", search.large_count);
    *count = search.page.count;
    return true;
}

static bool query_files(struct workspace *workspace, uint64_t *count)
{
    struct page page = { 0 };
    bool listed = entries_list(&page, workspace, "rows", true);
    *count = page.count;
    return listed;
}

static bool query_log(struct workspace *workspace, uint64_t *count)
{
    return log_list(workspace, "rows", count);
}

static bool emit_record(struct workspace *workspace, struct json record)
{
    emit_raw(workspace->result, NULL, record.text);
    return true;
}

static bool emit_branch(struct workspace *workspace, struct json record)
{
    struct branch branch;
    if (!branch_parse(workspace, record, &branch))
        return false;
    emit_open(workspace->result, NULL, '{');
    branch_report(workspace, &branch);
    if (!scan_get(branch.outcome, "conflictCount").kind)
        emit_number(workspace->result, "conflictCount", 0);
    emit_close(workspace->result, '}');
    return true;
}

/* Oldest first, from `offset` on. The count is of all. */
static bool list_records(struct workspace *workspace, const char *prefix,
                         bool (*emit)(struct workspace *workspace, struct json record), uint64_t *count)
{
    struct json records;
    struct page page;
    if (!workspace_get_all(workspace, prefix, &records) || !page_open(&page, workspace, "rows"))
        return false;
    SCAN_EACH (entry, records)
        if ((*count)++ >= workspace->inputs.offset.value && !page.next && page_admit(&page, "") &&
            !emit(workspace, entry.value))
            return false;
    emit_close(workspace->result, ']');
    if (page.next)
        emit_number(workspace->result, "nextOffset", workspace->inputs.offset.value + page.count);
    return true;
}

static bool query_checkpoints(struct workspace *workspace, uint64_t *count)
{
    return list_records(workspace, CHECKPOINT_PREFIX, emit_record, count);
}

static bool query_branches(struct workspace *workspace, uint64_t *count)
{
    return access_check_read(workspace, "") && list_records(workspace, BRANCH_PREFIX, emit_branch, count);
}

static bool query_grants(struct workspace *workspace, uint64_t *count)
{
    return (!workspace->access.agent || fail(workspace->error, STATUS_FORBIDDEN, "listing grants takes the API key")) &&
           list_records(workspace, "grant/", emit_record, count);
}

static bool query_locks(struct workspace *workspace, uint64_t *count)
{
    BUFFER_AUTO struct buffer locks = { 0 };
    locks_read(workspace, workspace->head.locks, &locks);
    emit_open(workspace->result, "rows", '[');
    for (size_t index = 0; index < BUFFER_COUNT(&locks, struct lock); index++) {
        const struct lock *lock = &BUFFER_ITEMS(&locks, struct lock)[index];
        if (!access_may_see(&workspace->access, lock->path, true))
            continue;
        emit_open(workspace->result, NULL, '{');
        lock_emit(lock, workspace->result);
        emit_close(workspace->result, '}');
        ++*count;
    }
    emit_close(workspace->result, ']');
    return true;
}

static bool run_query(struct workspace *workspace)
{
    static const char *const kinds[] = { "files", "search", "log", "checkpoints", "branches", "locks", "grants", NULL };
    static bool (*const queries[])(struct workspace * workspace,
                                   uint64_t * count) = { query_files,    query_search, query_log,   query_checkpoints,
                                                         query_branches, query_locks,  query_grants };
    const struct inputs *inputs = &workspace->inputs;
    size_t kind;
    uint64_t count = 0;
    if (inputs->sql)
        return query_sql(workspace);
    if (inputs->mode && strcmp(inputs->mode, "fts") != 0)
        return fail(workspace->error, STATUS_UNSUPPORTED, "a workspace has no vector search");
    if (!inputs_choose(inputs->kind, "kind", kinds, &kind, workspace->error) || !queries[kind](workspace, &count))
        return false;
    emit_number(workspace->result, "rowCount", count);
    return true;
}

WORKSPACE_JOB(query, OPEN_EXISTING)

const struct actor_method workspace_query_jobs[] = { { "workspace.query", job_query }, { 0 } };
