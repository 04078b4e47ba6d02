#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/store/blob.h"
#include "workspace/sync/checkout.h"

struct writing {
    const struct checkout *checkout;
    int root;
    struct timespec time;
};

static bool write_file(struct writing *writing, const struct change *change, struct blob *blob, struct stat *status)
{
    struct error *error = writing->checkout->objects->error;
    mode_t mode = change->after.mode & 0777;
    DESCRIPTOR_AUTO int file = openat(writing->root, change->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0 && !blob_write_to(blob, file))
        return fail_within(error, "%s", change->path);
    if (file < 0 || futimens(file, (struct timespec[]){ writing->time, writing->time }) < 0 ||
        fstat(file, status) < 0 ||
        ((status->st_mode & 0777) != mode && (fchmod(file, mode) < 0 || fstat(file, status) < 0)))
        return fail_errno(error, "cannot write %s", change->path);
    /* Where times are whole seconds, a change could still follow within the same one. */
    if (writing->checkout->fingerprints && status->st_ctim.tv_nsec)
        fingerprints_note(writing->checkout->fingerprints, status, &change->after.id);
    return true;
}

static bool write_link(struct writing *writing, const char *path, const struct blob *blob, struct stat *status)
{
    ARENA_AUTO struct arena arena = { 0 };
    return (symlinkat(arena_text(&arena, blob->content), writing->root, path) == 0 &&
            fstatat(writing->root, path, status, AT_SYMLINK_NOFOLLOW) == 0) ||
           fail_errno(writing->checkout->objects->error, "cannot make the link %s", path);
}

static bool write_item(struct writing *writing, const struct change *change, struct stat *status)
{
    struct objects *objects = writing->checkout->objects;
    BLOB_AUTO struct blob blob = { 0 };
    if (!change->after.mode)
        return mknodat(writing->root, change->path, S_IFCHR, 0) == 0 ||
               fail_errno(objects->error, "cannot mark %s as removed", change->path);
    if (item_is_directory(change->after))
        return (mkdirat(writing->root, change->path, 0755) == 0 &&
                fchmodat(writing->root, change->path, 0755, 0) == 0) ||
               fail_errno(objects->error, "cannot make the directory %s", change->path);
    if (!blob_open(&blob, objects, &change->after.id))
        return false;
    report_file(writing->checkout->report, blob.size);
    return item_is_file(change->after) ? write_file(writing, change, &blob, status)
                                       : write_link(writing, change->path, &blob, status);
}

/* Every directory on the way to a path was made by this walk, so none is a link. */
static enum walk_step write_change(void *context, const struct change *change)
{
    struct writing *writing = context;
    struct sandbox_git *git = writing->checkout->git;
    struct stat status = { 0 };
    if (!write_item(writing, change, &status) || (git && !sandbox_git_note(git, change, &status)))
        return WALK_FAIL;
    return item_is_directory(change->after) ? WALK_ENTER : WALK_SKIP;
}

bool checkout_directory(const struct checkout *checkout, const char *directory)
{
    DESCRIPTOR_AUTO int root = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return fail_errno(checkout->objects->error, "cannot open %s", directory);
    /* Dated a little back, since git compares whole seconds and an edit may come at once. */
    struct writing writing = { checkout, root, { time(NULL) - 2 } };
    return changes_walk(&(struct walk){ checkout->objects, write_change, &writing },
                        (struct change){ "", checkout->before, checkout->after }) &&
           (!checkout->git || sandbox_git_finish(checkout->git, checkout->after));
}

bool directory_has_content(const char *directory)
{
    LISTING_AUTO DIR *listing = opendir(directory);
    return listing_next(listing);
}
