#include "workspace/store/packs.h"

#include <fcntl.h>
#include <git2/sys/odb_backend.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/options.h"
#include "common/tree.h"

enum {
    SMALL_PACKS_MAX = 24,
    INDEXED_AT_ONCE = 1 << 20,
};

struct pack_output {
    struct objects *objects;
    git_indexer *indexer;
    git_indexer_progress progress;
    struct buffer unsent;
};

static int send_to_indexer(struct pack_output *output)
{
    int result = git_indexer_append(output->indexer, output->unsent.data, output->unsent.size, &output->progress);
    output->unsent.size = 0;
    return result;
}

/* The indexer maps its file anew after each piece, so the pieces had better be large. */
static int gather(void *bytes, size_t size, void *context)
{
    struct pack_output *output = context;
    int result = output->unsent.size < INDEXED_AT_ONCE ? 0 : send_to_indexer(output);
    buffer_append_bytes(&output->unsent, bytes, size);
    return result ?: objects_check_wanted(output->objects) ? 0 : GIT_EUSER;
}

static int try_write(struct objects *objects, const struct buffer *ids, const char *directory, const char **name)
{
    struct pack_output output = { objects };
    git_packbuilder *builder = NULL;
    int result = git_packbuilder_new(&builder, objects->repository);
    for (size_t index = 0; !result && index < BUFFER_COUNT(ids, git_oid); index++)
        result = git_packbuilder_insert(builder, &BUFFER_ITEMS(ids, git_oid)[index], NULL);
    result = result ?: git_indexer_new(&output.indexer, directory, 0, NULL, NULL);
    result = result ?: git_packbuilder_foreach(builder, gather, &output);
    result = result ?: send_to_indexer(&output);
    result = result ?: git_indexer_commit(output.indexer, &output.progress);
    if (!result && name)
        *name = arena_format(&objects->arena, "%s/pack-%s", directory, git_indexer_name(output.indexer));
    git_indexer_free(output.indexer);
    git_packbuilder_free(builder);
    buffer_fini(&output.unsent);
    return result;
}

bool packs_write(struct objects *objects, const struct buffer *ids, const char *home, const char **name)
{
    const char *directory = arena_format(&objects->arena, "%s/objects/pack", home);
    int result;
    for (unsigned tries = 0; (result = try_write(objects, ids, directory, name)) < 0;)
        if (!objects_check_wanted(objects) || !objects_may_retry(objects, &tries))
            break;
    return objects_check_wanted(objects) && git_succeeded(result, "write a pack", objects->error);
}

/* The paths, without an ending, of the whole packs below a size. libgit2 puts a pack in place after its index. */
static struct words list_packs(struct objects *objects, off_t size_limit)
{
    struct words packs = { 0 };
    const char *directory = arena_format(&objects->arena, "%s/objects/pack", objects->home);
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, directory);
    for (const char *name; (name = listing_next(listing));) {
        const char *ending = strrchr(name, '.');
        struct stat status;
        if (ending && strcmp(ending, ".pack") == 0 && fstatat(dirfd(listing), name, &status, 0) == 0 &&
            status.st_size < size_limit)
            words_add(&packs, arena_format(&objects->arena, "%s/%.*s", directory, (int)(ending - name), name),
                      &objects->arena);
    }
    return packs;
}

static bool replace(struct objects *objects, struct words packs, const struct buffer *ids)
{
    const char *joined = "";
    if (ids->size && !packs_write(objects, ids, objects->home, &joined))
        return false;
    for (size_t index = 0; index < packs.count; index++) {
        if (strcmp(packs.items[index], joined) == 0)
            continue;
        unlink(arena_format(&objects->arena, "%s.pack", packs.items[index]));
        unlink(arena_format(&objects->arena, "%s.idx", packs.items[index]));
    }
    return true;
}

static int push_id(const git_oid *id, void *ids)
{
    BUFFER_PUSH(ids, *id);
    return 0;
}

static bool join(struct objects *objects, struct words packs)
{
    BUFFER_AUTO struct buffer ids = { 0 };
    for (size_t index = 0; index < packs.count; index++) {
        git_odb_backend *pack = NULL;
        int result = git_odb_backend_one_pack(&pack, arena_format(&objects->arena, "%s.idx", packs.items[index]));
        result = result ?: pack->foreach(pack, push_id, &ids);
        if (pack)
            pack->free(pack);
        if (!git_succeeded(result, "list a pack", objects->error))
            return false;
    }
    return replace(objects, packs, &ids);
}

bool packs_tidy(struct objects *objects)
{
    /* In two steps of size, so that an object is rewritten only a few times. */
    if (list_packs(objects, 1 << 20).count < SMALL_PACKS_MAX)
        return true;
    struct words tiny = list_packs(objects, 32 << 10);
    return join(objects, tiny.count >= SMALL_PACKS_MAX / 2 ? tiny : list_packs(objects, 1 << 20));
}

bool packs_replace(struct objects *objects, const struct buffer *ids)
{
    return replace(objects, list_packs(objects, INT64_MAX), ids);
}
