#include "workspace/sync/layers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/sync/checkout.h"
#include "workspace/sync/host.h"

enum {
    THIN_CHANGES_MAX = 2000,
};

struct shelf {
    const struct layers_request *request;
    struct error *error;
    struct arena *arena;
    const char *scope;
    struct words *directories;
};

static const char *digest_of(struct slice text, struct arena *arena)
{
    git_oid id = { 0 };
    git_odb_hash(&id, text.data, text.size, GIT_OBJECT_BLOB);
    return id_text(&id, arena);
}

static const char *files_of(const struct shelf *shelf, const char *layer)
{
    return arena_format(shelf->arena, "%s/%s/files", shelf->scope, layer);
}

static bool has_layer(const struct shelf *shelf, const char *layer)
{
    return access(files_of(shelf, layer), F_OK) == 0;
}

/* The name of the last whole checkout, which is its tree's id; "" if there is none. */
static const char *latest_of(const char *scope, struct item *tree, struct arena *arena)
{
    char *name = arena_zeroed(arena, GIT_OID_HEXSZ + 1);
    *tree = empty_directory;
    return readlink(arena_format(arena, "%s/latest", scope), name, GIT_OID_HEXSZ) == GIT_OID_HEXSZ &&
                   git_oid_fromstr(&tree->id, name) == 0
               ? name
               : "";
}

static bool use_layer(const struct shelf *shelf, const char *layer)
{
    const char *pins = arena_format(shelf->arena, "%s/%s/pins", shelf->scope, layer);
    words_add(shelf->directories, files_of(shelf, layer), shelf->arena);
    if (!directory_make(pins, shelf->error))
        return false;
    DESCRIPTOR_AUTO int pin =
        open(arena_format(shelf->arena, "%s/%s", pins, shelf->request->run), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return pin >= 0 || fail_errno(shelf->error, "cannot write in %s", pins);
}

static bool write_tree(const struct shelf *shelf, const char *files, struct item before, const char *below)
{
    const struct layers_request *request = shelf->request;
    SANDBOX_GIT_AUTO struct sandbox_git git = { request->objects, .shares_files = true };
    struct checkout checkout = { request->objects, request->report, before, request->tree,
                                 request->has_git ? &git : NULL };
    return (!request->has_git || sandbox_git_begin(&git, files, below)) && checkout_directory(&checkout, files);
}

struct recipe {
    bool is_hiding;
    struct item before;
    const char *below;
};

/* A layer appears whole or not at all. */
static bool build(const struct shelf *shelf, const char *layer, struct recipe recipe)
{
    const char *draft = objects_scratch_path(shelf->request->objects, shelf->arena);
    const char *files = arena_format(shelf->arena, "%s/files", draft);
    struct error ignored;
    if (has_layer(shelf, layer))
        return true;
    bool built =
        directory_make(files, shelf->error) &&
        (recipe.is_hiding ? sandbox_git_hide(files, shelf->request->hidden, shelf->error)
                          : write_tree(shelf, files, recipe.before, recipe.below)) &&
        ((chmod(files, 0755) == 0 && rename(draft, arena_format(shelf->arena, "%s/%s", shelf->scope, layer)) == 0) ||
         fail_errno(shelf->error, "cannot keep a checkout"));
    if (!built)
        tree_remove(draft, &ignored);
    return built;
}

/* Any failure, such as a kernel that lets only root make whiteouts, leaves a whole checkout to be tried. */
static const char *build_thin(const struct shelf *shelf, const char *whole, const char **latest)
{
    struct item below;
    uint64_t count;
    *latest = latest_of(shelf->scope, &below, shelf->arena);
    const char *layer = arena_format(shelf->arena, "%s-over-%s", whole, *latest);
    bool is_near = **latest && has_layer(shelf, *latest) &&
                   changes_count(shelf->request->objects, below, shelf->request->tree, THIN_CHANGES_MAX, &count) &&
                   count < THIN_CHANGES_MAX;
    return is_near && build(shelf, layer, (struct recipe){ false, below, files_of(shelf, *latest) }) ? layer : NULL;
}

static bool use_tree(const struct shelf *shelf)
{
    const char *whole = id_text(&shelf->request->tree.id, shelf->arena), *latest;
    const char *link = arena_format(shelf->arena, "%s/latest", shelf->scope);
    const char *thin = has_layer(shelf, whole) ? NULL : build_thin(shelf, whole, &latest);
    if (thin)
        return use_layer(shelf, latest) && use_layer(shelf, thin);
    if (!build(shelf, whole, (struct recipe){ 0 }) || !use_layer(shelf, whole))
        return false;
    unlink(link);
    return symlink(whole, link) == 0 || fail_errno(shelf->error, "cannot make %s", link);
}

static bool use_hiding(const struct shelf *shelf)
{
    BUFFER_AUTO struct buffer paths = { 0 };
    words_emit(shelf->request->hidden, NULL, &paths);
    const char *layer = arena_format(shelf->arena, "hiding-%s", digest_of(buffer_slice(&paths), shelf->arena));
    return build(shelf, layer, (struct recipe){ .is_hiding = true }) && use_layer(shelf, layer);
}

/* Removing a directory of pins succeeds only if it is empty. */
static bool prune(struct objects *objects, const char *scope)
{
    ARENA_AUTO struct arena arena = { 0 };
    LISTING_AUTO DIR *layers = listing_open(AT_FDCWD, scope);
    struct item unused;
    const char *latest = latest_of(scope, &unused, &arena);
    for (const char *layer; (layer = listing_next(layers));) {
        if (strcmp(layer, "latest") == 0 || strcmp(layer, latest) == 0 ||
            (unlinkat(dirfd(layers), arena_format(&arena, "%s/pins", layer), AT_REMOVEDIR) < 0 && errno != ENOENT))
            continue;
        const char *doomed = objects_scratch_path(objects, &arena);
        if (renameat(dirfd(layers), layer, AT_FDCWD, doomed) == 0 && !tree_remove(doomed, objects->error))
            return false;
    }
    return true;
}

bool layers_acquire(const struct layers_request *request, struct words *directories, struct arena *arena)
{
    struct objects *objects = request->objects;
    const char *kind = arena_format(arena, "%d/%s", request->has_git, request->path);
    struct shelf shelf = { request, objects->error, arena,
                           arena_format(arena, "%s/checkouts/%s-%.16s", objects->home, host_boot_id(arena),
                                        digest_of(slice_of(kind), arena)),
                           directories };
    DESCRIPTOR_AUTO int lock =
        directory_make(shelf.scope, shelf.error) ? host_lock(shelf.scope, LOCK_EX, shelf.error) : -1;
    return lock >= 0 && use_tree(&shelf) && (!request->has_git || !request->hidden.count || use_hiding(&shelf)) &&
           prune(objects, shelf.scope);
}

void layers_release(struct objects *objects, const char *run)
{
    ARENA_AUTO struct arena arena = { 0 };
    LISTING_AUTO DIR *scopes = listing_open(AT_FDCWD, arena_format(&arena, "%s/checkouts", objects->home));
    for (const char *scope; (scope = listing_next(scopes));) {
        LISTING_AUTO DIR *layers = listing_open(dirfd(scopes), scope);
        for (const char *layer; (layer = listing_next(layers));)
            unlinkat(dirfd(layers), arena_format(&arena, "%s/pins/%s", layer, run), 0);
    }
}

bool layers_collect(struct objects *objects, const struct sweep *sweep)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *checkouts = arena_format(&arena, "%s/checkouts", objects->home), *boot_id = host_boot_id(&arena);
    LISTING_AUTO DIR *scopes = listing_open(AT_FDCWD, checkouts);
    for (const char *name; (name = listing_next(scopes));) {
        const char *scope = arena_format(&arena, "%s/%s", checkouts, name);
        struct item tree;
        latest_of(scope, &tree, &arena);
        if (!sweep_is_marked(sweep, &tree.id) || !slice_starts_with(slice_of(name), slice_of(boot_id)))
            unlink(arena_format(&arena, "%s/latest", scope));
        if (!prune(objects, scope))
            return false;
        rmdir(scope);
    }
    return true;
}
