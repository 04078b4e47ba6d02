#include "workspace/store/objects.h"

#include <fcntl.h>
#include <git2/sys/mempack.h>
#include <git2/sys/odb_backend.h>
#include <git2/sys/repository.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "common/encoding.h"
#include "common/file.h"
#include "workspace/store/packs.h"

enum {
    PENDING_BYTES_MAX = 24 << 20,
    PENDING_OVERHEAD_BYTES = 256, /* What libgit2 keeps for each object until it is packed. */
    READ_TRIES_MAX = 3,
};

/* libgit2 1.5 looks for no deltas in objects larger than deltaCacheSize. The search would cost more than all the rest.
 */
static const char configuration[] = "[shoal]\n\tformat = 1\n[pack]\n\tdeltaCacheSize = 1\n\tbigFileThreshold = 1\n";

const struct item empty_directory = {
    ITEM_DIRECTORY, { "\x4b\x82\x5d\xc6\x42\xcb\x6e\xb9\xa0\x60\xe5\x4b\xf8\xd6\x92\x88\xfb\xee\x49\x04" }
};

#ifdef __SANITIZE_ADDRESS__
/* libgit2 1.5 loses PCRE2's match data whenever it opens a repository of format 1. Nothing of Shoal's calls PCRE2. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libpcre2-8.so\n";
}
#endif

static void start_library(void)
{
    git_libgit2_init();
    git_libgit2_opts(GIT_OPT_ENABLE_FSYNC_GITDIR, 1);
    /* Sparse checkouts and partial clones declare these, and neither changes what is read or written here. */
    static const char *extensions[] = { "worktreeconfig", "partialclone" };
    git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, COUNT_OF(extensions));
    /* zlib's checksum already notices damage, and a sandbox's index names blobs that are not in a pack yet. */
    git_libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 0);
    git_libgit2_opts(GIT_OPT_ENABLE_STRICT_OBJECT_CREATION, 0);
    /* Mapped packs count as the broker's memory, and the defaults are gigabytes. */
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, (size_t)4 << 20);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, (size_t)32 << 20);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_FILE_LIMIT, (size_t)256);
    git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, (ssize_t)16 << 20);
}

bool git_succeeded(int result, const char *action, struct error *error)
{
    const git_error *cause = result < 0 ? git_error_last() : NULL;
    return result >= 0 ||
           fail(error, STATUS_FAILED, "cannot %s: %s", action, cause ? cause->message : "libgit2 failed");
}

const char *id_text(const git_oid *id, struct arena *arena)
{
    return git_oid_tostr(arena_zeroed(arena, GIT_OID_HEXSZ + 1), GIT_OID_HEXSZ + 1, id);
}

bool objects_create(const char *home, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    static const char *const made[] = { "objects/pack", "scratch", "runs", "checkouts" };
    static const char *const synced[] = { "objects", "..", "../.." };
    for (size_t index = 0; index < COUNT_OF(made); index++)
        if (!directory_make(arena_format(&arena, "%s/%s", home, made[index]), error))
            return false;
    for (size_t index = 0; index < COUNT_OF(synced); index++)
        if (!directory_sync(arena_format(&arena, "%s/%s", home, synced[index]), error))
            return false;
    DESCRIPTOR_AUTO int directory = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return file_replace(directory, "config", slice_of(configuration), error);
}

bool objects_exist_in(const char *home)
{
    ARENA_AUTO struct arena arena = { 0 };
    return access(arena_format(&arena, "%s/config", home), F_OK) == 0;
}

int objects_open_disk(struct objects *objects, git_odb **database)
{
    return git_odb_open(database, arena_format(&objects->arena, "%s/objects", objects->home));
}

static int add_pending_backend(struct objects *objects)
{
    return git_mempack_new(&objects->pending) ?: git_odb_add_backend(objects->database, objects->pending, 1000);
}

bool objects_open(struct objects *objects, const char *home, int cancelled, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    *objects = (struct objects){ .home = home, .error = error, .cancelled = cancelled };
    git_config *config = NULL;
    int result = objects_open_disk(objects, &objects->database);
    result = result ?: add_pending_backend(objects);
    result = result ?: git_repository_wrap_odb(&objects->repository, objects->database);
    result = result ?: git_config_open_ondisk(&config, arena_format(&objects->arena, "%s/config", home));
    result = result ?: git_repository_set_config(objects->repository, config);
    git_config_free(config);
    return git_succeeded(result, "open the workspace's objects", error);
}

bool objects_open_repository(struct objects *objects, const char *directory, int cancelled, struct error *error)
{
    *objects = (struct objects){ .error = error, .cancelled = cancelled };
    int result = git_repository_open_ext(&objects->repository, directory, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
    result = result ?: git_repository_odb(&objects->database, objects->repository);
    result = result ?: add_pending_backend(objects);
    objects->home = result ? NULL : git_repository_commondir(objects->repository);
    return git_succeeded(result, "open the git repository", error);
}

void objects_close(struct objects *objects)
{
    git_repository_free(objects->repository);
    git_odb_free(objects->database);
    buffer_fini(&objects->pending_ids);
    arena_fini(&objects->arena);
    *objects = (struct objects){ 0 };
}

bool objects_has(struct objects *objects, const git_oid *id)
{
    return git_odb_exists_ext(objects->database, id, GIT_ODB_LOOKUP_NO_REFRESH) == 1;
}

/* git_odb_write would list the packs again for each new object. */
bool objects_add(struct objects *objects, git_object_t type, struct slice content, git_oid *id)
{
    const char *bytes = content.data ?: "";
    if (!git_succeeded(git_odb_hash(id, bytes, content.size, type), "hash an object", objects->error))
        return false;
    if (objects_has(objects, id))
        return true;
    if (!git_succeeded(objects->pending->write(objects->pending, id, bytes, content.size, type), "keep an object",
                       objects->error))
        return false;
    BUFFER_PUSH(&objects->pending_ids, *id);
    objects->pending_bytes += content.size + PENDING_OVERHEAD_BYTES;
    return objects->pending_bytes < PENDING_BYTES_MAX || objects_flush(objects);
}

bool objects_flush(struct objects *objects)
{
    if (!objects->pending_ids.size)
        return true;
    if (!packs_write(objects, &objects->pending_ids, objects->home, NULL))
        return false;
    objects->pending_ids.size = objects->pending_bytes = 0;
    return git_succeeded(git_mempack_reset(objects->pending) ?: git_odb_refresh(objects->database), "read a new pack",
                         objects->error);
}

bool objects_may_retry(struct objects *objects, unsigned *tries)
{
    if (++*tries == READ_TRIES_MAX)
        return false;
    git_odb_refresh(objects->database);
    return true;
}

bool objects_check_wanted(struct objects *objects)
{
    return poll(&(struct pollfd){ objects->cancelled, POLLIN, 0 }, 1, 0) <= 0 ||
           fail(objects->error, STATUS_UNAVAILABLE, "the workspace actor is stopping");
}

const char *objects_scratch_path(struct objects *objects, struct arena *arena)
{
    char name[33];
    random_hex(name, sizeof name - 1);
    return arena_format(arena, "%s/scratch/%s", objects->home, name);
}
