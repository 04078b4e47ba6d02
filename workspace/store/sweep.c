#include "workspace/store/sweep.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/store/blob.h"
#include "workspace/store/folder.h"
#include "workspace/store/packs.h"

struct seen_object {
    struct table_entry entry;
    git_oid id;
    bool is_marked, is_stored;
};

void sweep_init(struct sweep *sweep, struct objects *objects)
{
    *sweep = (struct sweep){ objects };
    table_init(&sweep->seen);
}

void sweep_fini(struct sweep *sweep)
{
    table_fini(&sweep->seen);
    arena_fini(&sweep->arena);
}

static struct slice key_of(const git_oid *id)
{
    return (struct slice){ (const char *)id->id, GIT_OID_RAWSZ };
}

static struct seen_object *see(struct sweep *sweep, const git_oid *id)
{
    struct seen_object *object = table_find(&sweep->seen, key_of(id));
    if (!object) {
        object = arena_zeroed(&sweep->arena, sizeof *object);
        object->id = *id;
        table_insert(&sweep->seen, &object->entry, key_of(&object->id));
    }
    return object;
}

bool sweep_is_marked(const struct sweep *sweep, const git_oid *id)
{
    const struct seen_object *object = table_find(&sweep->seen, key_of(id));
    return object && object->is_marked;
}

bool sweep_mark(struct sweep *sweep, struct item item)
{
    FOLDER_AUTO struct folder folder = { 0 };
    if (!item.mode || sweep_is_marked(sweep, &item.id))
        return true;
    see(sweep, &item.id)->is_marked = true;
    if (!folder_load(&folder, sweep->objects, item))
        return false;
    for (size_t index = 0; index < folder_count(&folder); index++)
        if (!sweep_mark(sweep, folder_at(&folder, index)->item))
            return false;
    return true;
}

static int note_stored(const git_oid *id, void *sweep)
{
    see(sweep, id)->is_stored = true;
    return 0;
}

static bool list_stored(struct sweep *sweep)
{
    git_odb *database = NULL;
    int result = objects_open_disk(sweep->objects, &database);
    result = result ?: git_odb_foreach(database, note_stored, sweep);
    git_odb_free(database);
    return git_succeeded(result, "list the objects", sweep->objects->error);
}

/* A writer that was killed leaves a file with no ending, or an index whose pack was not in place yet. */
static bool remove_leftovers(struct sweep *sweep)
{
    const char *home = sweep->objects->home, *scratch = arena_format(&sweep->arena, "%s/scratch", home);
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, arena_format(&sweep->arena, "%s/objects/pack", home));
    for (const char *name; (name = listing_next(listing));) {
        const char *pack = arena_format(&sweep->arena, "%.*s.pack", (int)strcspn(name, "."), name);
        if (faccessat(dirfd(listing), pack, F_OK, 0) != 0 || strstr(name, ".lock"))
            unlinkat(dirfd(listing), name, 0);
    }
    return tree_remove(scratch, sweep->objects->error) && directory_make(scratch, sweep->objects->error);
}

bool sweep_finish(struct sweep *sweep, bool is_dry_run)
{
    struct objects *objects = sweep->objects;
    BUFFER_AUTO struct buffer packed = { 0 };
    bool has_dead_in_packs = false;
    if (!list_stored(sweep))
        return false;
    TABLE_EACH (struct seen_object, object, &sweep->seen) {
        ARENA_AUTO struct arena arena = { 0 };
        const char *loose = blob_path(objects->home, &object->id, &arena);
        bool is_loose = access(loose, F_OK) == 0;
        uint64_t size;
        if (object->is_marked && object->is_stored && !is_loose)
            BUFFER_PUSH(&packed, object->id);
        if (object->is_marked)
            continue;
        if (!blob_size(objects, &object->id, &size))
            return false;
        sweep->dead_count++;
        sweep->dead_bytes += size;
        has_dead_in_packs |= !is_loose;
        if (is_loose && !is_dry_run)
            unlink(loose);
    }
    return is_dry_run || ((!has_dead_in_packs || packs_replace(objects, &packed)) && remove_leftovers(sweep));
}
