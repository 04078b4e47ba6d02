#include "workspace/state/workspace.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/actor_content.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/tree.h"
#include "workspace/state/access.h"
#include "workspace/state/update.h"
#include "workspace/sync/host.h"

enum {
    ID_DIGITS = 16,
    ALONE_WAIT_MS = 5000,
    ALONE_RETRY_MS = 5,
};

struct json workspace_keep(struct workspace *workspace, struct buffer *open, char bracket)
{
    emit_close(open, bracket);
    return (struct json){ { arena_text(workspace->arena, buffer_slice(open)), open->size },
                          bracket == '}' ? KIND_OBJECT : KIND_ARRAY };
}

void tree_emit(struct buffer *out, const char *key, struct item tree)
{
    char digits[GIT_OID_HEXSZ + 1];
    if (tree.mode)
        emit_text(out, key, git_oid_tostr(digits, sizeof digits, &tree.id));
}

struct item tree_of(struct json object, const char *key)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct item tree = empty_directory;
    return hex_decode(scan_string(scan_get(object, key), &arena), tree.id.id, GIT_OID_RAWSZ) ? tree : NO_ITEM;
}

static const char *content_of(struct workspace *workspace)
{
    return content_directory(workspace->job->data_dir, workspace->arena);
}

static bool look_up(struct workspace *workspace, const char *name, struct state_entry *entry)
{
    if (!state_get(workspace->job, REGISTRY_SPACE, slice_of(name), entry))
        return false;
    const char *id = scan_text(scan_get(entry->value, "id"), workspace->arena);
    workspace->name = name;
    workspace->space = arena_format(workspace->arena, "@workspace.%s", id);
    workspace->home = arena_format(workspace->arena, "%s/workspaces/%s", content_of(workspace), id);
    return !entry->version || is_hex(id, ID_DIGITS) ||
           fail(workspace->error, STATUS_FAILED, "the record of workspace '%s' is damaged", name);
}

static bool is_being_deleted(const struct state_entry *entry)
{
    return scan_is_true(scan_get(entry->value, "deleting"));
}

/* Of two jobs that do this at once, both go on with the winner's. */
static bool enrol(struct workspace *workspace, struct state_entry *entry)
{
    char id[ID_DIGITS + 1];
    random_hex(id, ID_DIGITS);
    const char *record =
        arena_format(workspace->arena, "{\"id\":\"%s\",\"createdAt\":\"%s\"}", id, clock_stamp(clock_wall_ms()));
    if (is_being_deleted(entry) && !workspace_delete(workspace, workspace->name, true))
        return false;
    return (state_set(workspace->job, REGISTRY_SPACE, slice_of(workspace->name), slice_of(record), IF_VERSION(0)) ||
            workspace->error->status == STATUS_VERSION_CONFLICT) &&
           look_up(workspace, workspace->name, entry);
}

/* Only an unused workspace gets a new home: any other would seem whole until its first file was read. */
static bool make_home(struct workspace *workspace)
{
    struct state_entry head;
    if (objects_exist_in(workspace->home))
        return true;
    DESCRIPTOR_AUTO int lock = host_lock(arena_format(workspace->arena, "%s/workspaces.lock", content_of(workspace)),
                                         LOCK_EX, workspace->error);
    if (lock < 0 || !state_get(workspace->job, workspace->space, SLICE("head"), &head))
        return false;
    if (objects_exist_in(workspace->home))
        return true;
    return head.version ? fail(workspace->error, STATUS_FAILED, "the files of workspace '%s' are missing from %s",
                               workspace->name, workspace->home)
                        : objects_create(workspace->home, workspace->error);
}

/* A blocked exclusive lock would not notice that the job is cancelled, or that its time is up. */
static bool enter(struct workspace *workspace, bool is_alone)
{
    uint64_t until_ms = clock_steady_ms() + number_or(workspace->inputs.wait, ALONE_WAIT_MS);
    while ((workspace->use_lock =
                host_lock(workspace->home, is_alone ? LOCK_EX | LOCK_NB : LOCK_SH, workspace->error)) < 0) {
        if (workspace->error->status != STATUS_LOCKED || !actor_sleep(workspace->job, ALONE_RETRY_MS))
            return false;
        if (clock_steady_ms() >= until_ms)
            return fail(workspace->error, STATUS_LOCKED, "workspace '%s' is busy", workspace->name);
    }
    return true;
}

bool workspace_open(struct workspace *workspace, const char *name, enum opening opening)
{
    struct state_entry entry;
    bool is_agent = scan_get(workspace->caller, "agent").kind;
    if (!inputs_check_name(name, "workspace", workspace->error) || !look_up(workspace, name, &entry))
        return false;
    if ((!entry.version || is_being_deleted(&entry)) && opening == OPEN_OR_CREATE && !is_agent &&
        !enrol(workspace, &entry))
        return false;
    /* An agent without a grant does not learn whether the workspace exists. */
    if (!access_load(workspace))
        return false;
    if (!entry.version || is_being_deleted(&entry))
        return fail(workspace->error, STATUS_NOT_FOUND, "there is no workspace '%s'", name);
    if (opening != OPEN_LOG &&
        (!make_home(workspace) || !enter(workspace, opening == OPEN_ALONE) ||
         !objects_open(&workspace->objects, workspace->home, workspace->job->cancelled, workspace->error)))
        return false;
    return head_load(workspace);
}

void workspace_close(struct workspace *workspace)
{
    objects_close(&workspace->objects);
    descriptor_close(&workspace->use_lock);
}

bool workspace_delete(struct workspace *workspace, const char *name, bool is_begun)
{
    struct state_entry entry;
    if (!look_up(workspace, name, &entry))
        return false;
    if (!entry.version || (is_begun && !is_being_deleted(&entry)))
        return true;
    const char *record =
        arena_format(workspace->arena, "{\"id\":%.*s,\"deleting\":true}", SLICE_ARGS(scan_get(entry.value, "id").text));
    if (!is_begun &&
        !state_set(workspace->job, REGISTRY_SPACE, slice_of(name), slice_of(record), IF_VERSION(entry.version)))
        return false;
    return state_drop(workspace->job, workspace->space) && tree_remove(workspace->home, workspace->error) &&
           (state_delete(workspace->job, REGISTRY_SPACE, slice_of(name), IF_VERSION(entry.version + !is_begun)) ||
            workspace->error->status == STATUS_VERSION_CONFLICT);
}

bool workspace_serve(struct actor_job *job, enum opening opening, workspace_method *method)
{
    struct workspace workspace = {
        job, &job->error, &job->arena, &job->result, scan_get(job->params, "caller"), .use_lock = -1
    };
    bool succeeded = inputs_read(scan_get(job->params, "params"), &workspace.inputs, &job->arena, &job->error) &&
                     content_check(job) &&
                     (opening == OPEN_NOTHING || workspace_open(&workspace, workspace.inputs.workspace, opening));
    workspace.report = (struct report){ .job = job, .progress_id = workspace.inputs.progress_id };
    succeeded = succeeded && method(&workspace);
    report_fini(&workspace.report);
    workspace_close(&workspace);
    return succeeded;
}
