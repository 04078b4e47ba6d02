#include "session/harness/memory/store.h"

#include <pthread.h>

#include "common/list.h"
#include "session/harness/supervisor/subjob.h"
#include "session/harness/supervisor/supervisor.h"
#include "session/harness/tools/workspace.h"

enum {
    SHELF_COUNT = 8,
    TRIES_MAX = 20,
};

/* Agents whose names fall on the same one take turns with it. */
struct shelf {
    pthread_mutex_t lock;
    struct tenant tenant;
    struct slice path;
    struct buffer text;
    uint64_t version; /* 0 for a missing file. */
};

struct change {
    struct link link;
    struct actor_job *job;
    const char *agent;
    struct memory *added; /* NULL for a removal. */
    const char *removed_id;
    size_t removed_count;
    bool is_done, has_succeeded;
};

static struct shelf shelves[SHELF_COUNT] = { [0 ... SHELF_COUNT - 1] = { PTHREAD_MUTEX_INITIALIZER } };
/* Runs that end together would each wait for a sync. Whoever gets the shelf stores all that has gathered. */
static struct link waiting = { &waiting, &waiting };
static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;

static struct shelf *take_shelf(const struct tenant *tenant, const char *agent, struct arena *arena)
{
    const char *path = arena_format(arena, "%s/memory/memories.jsonl", agent_directory(agent, arena));
    size_t sum = 0;
    for (const char *letter = path; *letter; letter++)
        sum += (unsigned char)*letter;
    struct shelf *shelf = &shelves[sum % SHELF_COUNT];
    pthread_mutex_lock(&shelf->lock);
    if (!slice_is(shelf->path, path) || !tenant_is(&shelf->tenant, tenant)) {
        shelf->tenant = *tenant;
        shelf->text.size = 0;
        slice_replace(&shelf->path, slice_of(path));
        shelf->version = 0;
    }
    return shelf;
}

static bool refresh(struct shelf *shelf, struct actor_job *job)
{
    BUFFER_AUTO struct buffer members = { 0 };
    struct json entry = { 0 };
    emit_string(&members, "path", shelf->path);
    if (!workspace_ask(job, RUNS_WORKSPACE, "workspace.stat", buffer_slice(&members), &entry) &&
        job->error.status != STATUS_NOT_FOUND)
        return false;
    uint64_t version = scan_number(scan_get(entry, "version"));
    if (version == shelf->version && scan_number(scan_get(entry, "size")) == shelf->text.size)
        return true;
    buffer_reset(&shelf->text, 0);
    bool is_read = !version || workspace_read_whole(job, RUNS_WORKSPACE, shelf->path.data, &shelf->text);
    shelf->version = is_read ? version : 0;
    return is_read;
}

static bool store(struct shelf *shelf, struct actor_job *job)
{
    BUFFER_AUTO struct buffer members = { 0 };
    struct json entry;
    emit_string(&members, "path", shelf->path);
    emit_base64(&members, "data", buffer_slice(&shelf->text));
    emit_number(&members, "ifMatch", shelf->version);
    bool is_stored = workspace_ask(job, RUNS_WORKSPACE, "workspace.write", buffer_slice(&members), &entry);
    shelf->version = is_stored ? scan_number(scan_get(entry, "version")) : 0;
    return is_stored;
}

static bool apply(struct shelf *shelf, struct link *changes, struct actor_job *job)
{
    bool is_changed = false;
    LIST_EACH (struct change, change, changes, link) {
        if (!change->added)
            change->removed_count = memories_remove(&shelf->text, change->agent, change->removed_id);
        change->has_succeeded =
            !change->added || memories_add(&shelf->text, change->added, &change->job->arena, &change->job->error);
        is_changed |= change->added ? change->has_succeeded : change->removed_count > 0;
    }
    return !is_changed || store(shelf, job);
}

static void gather(const struct change *own, struct link *changes)
{
    pthread_mutex_lock(&waiting_lock);
    LIST_EACH (struct change, change, &waiting, link)
        if (strcmp(change->agent, own->agent) == 0 && tenant_is(&change->job->tenant, &own->job->tenant)) {
            list_remove(&change->link);
            list_append(changes, &change->link);
        }
    pthread_mutex_unlock(&waiting_lock);
}

static void carry(struct shelf *shelf, const struct change *own)
{
    SUBJOB_AUTO struct actor_job job = subjob_of(own->job, own->job->cancelled);
    struct link changes = { &changes, &changes };
    gather(own, &changes);
    bool is_stored;
    for (int tries = 1; !(is_stored = refresh(shelf, &job) && apply(shelf, &changes, &job)); tries++)
        if (job.error.status != STATUS_VERSION_CONFLICT || tries == TRIES_MAX)
            break;
    LIST_EACH (struct change, change, &changes, link) {
        change->is_done = true;
        if (!is_stored)
            change->has_succeeded = subjob_fail(&job, &change->job->error);
        list_remove(&change->link);
    }
}

static bool commit(struct change *change)
{
    ARENA_AUTO struct arena arena = { 0 };
    pthread_mutex_lock(&waiting_lock);
    list_append(&waiting, &change->link);
    pthread_mutex_unlock(&waiting_lock);
    struct shelf *shelf = take_shelf(&change->job->tenant, change->agent, &arena);
    if (!change->is_done)
        carry(shelf, change);
    pthread_mutex_unlock(&shelf->lock);
    return change->has_succeeded;
}

bool memory_store_read(struct actor_job *job, const char *agent, struct buffer *memories, size_t *unread_count)
{
    struct shelf *shelf = take_shelf(&job->tenant, agent, &job->arena);
    bool is_read = refresh(shelf, job);
    struct slice text = { arena_text(&job->arena, buffer_slice(&shelf->text)), shelf->text.size };
    pthread_mutex_unlock(&shelf->lock);
    *unread_count = is_read ? memories_read(text, agent, memories, &job->arena) : 0;
    return is_read;
}

bool memory_store_add(struct actor_job *job, struct memory *memory)
{
    return memory_complete(memory, &job->arena, &job->error) &&
           commit(&(struct change){ .job = job, memory->agent, memory });
}

bool memory_store_remove(struct actor_job *job, const char *agent, const char *id, size_t *count)
{
    struct change change = { .job = job, agent, .removed_id = id };
    bool is_stored = commit(&change);
    *count = change.removed_count;
    return is_stored;
}
