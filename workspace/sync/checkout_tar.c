#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <time.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/store/blob.h"
#include "workspace/store/path.h"
#include "workspace/sync/checkout.h"

struct packing {
    const struct checkout *checkout;
    struct archive *archive;
    struct buffer *removed;
    time_t time;
};

static bool fail_tar(struct archive *archive, struct error *error)
{
    return fail(error, STATUS_FAILED, "cannot write the tar file: %s", archive_error_string(archive) ?: "no room");
}

static bool add_header(struct packing *packing, const char *path, const struct stat *status, const char *target)
{
    struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, path);
    archive_entry_set_mode(member, status->st_mode);
    archive_entry_set_size(member, S_ISREG(status->st_mode) ? status->st_size : 0);
    archive_entry_set_mtime(member, packing->time, 0);
    if (target)
        archive_entry_copy_symlink(member, target);
    int result = archive_write_header(packing->archive, member);
    archive_entry_free(member);
    return result >= ARCHIVE_WARN || fail_tar(packing->archive, packing->checkout->objects->error);
}

static bool add_content(void *archive, struct slice piece, struct error *error)
{
    return archive_write_data(archive, piece.data, piece.size) == (la_ssize_t)piece.size || fail_tar(archive, error);
}

static bool add_item(struct packing *packing, const struct change *change, struct stat *status)
{
    ARENA_AUTO struct arena arena = { 0 };
    BLOB_AUTO struct blob blob = { 0 };
    *status = (struct stat){ .st_mode = S_IFDIR | 0755, .st_mtim.tv_sec = packing->time };
    if (item_is_directory(change->after))
        return item_is_directory(change->before) || add_header(packing, change->path, status, NULL);
    if (!blob_open(&blob, packing->checkout->objects, &change->after.id))
        return false;
    report_file(packing->checkout->report, blob.size);
    bool is_file = item_is_file(change->after);
    status->st_mode = is_file ? change->after.mode : S_IFLNK | 0777;
    status->st_size = (off_t)blob.size;
    return add_header(packing, change->path, status, is_file ? NULL : arena_text(&arena, blob.content)) &&
           (!is_file || blob_pour(&blob, add_content, packing->archive));
}

static enum walk_step add_change(void *context, const struct change *change)
{
    struct packing *packing = context;
    struct sandbox_git *git = packing->checkout->git;
    struct stat status = { 0 };
    if (packing->removed && change->before.mode && (change->before.mode & S_IFMT) != (change->after.mode & S_IFMT))
        buffer_append_bytes(packing->removed, change->path, strlen(change->path) + 1);
    if ((change->after.mode && !add_item(packing, change, &status)) || (git && !sandbox_git_note(git, change, &status)))
        return WALK_FAIL;
    return item_is_directory(change->after) ? WALK_ENTER : WALK_SKIP;
}

/* For the .git that was built on disk, which has only files and directories. */
static bool add_from_disk(struct packing *packing, int parent, const char *name, const char *path)
{
    struct error *error = packing->checkout->objects->error;
    ARENA_AUTO struct arena arena = { 0 };
    DESCRIPTOR_AUTO int file = openat(parent, name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno(error, "cannot read %s", path);
    status.st_mode = (status.st_mode & S_IFMT) | (S_ISDIR(status.st_mode) ? 0755 : 0644);
    if (!add_header(packing, path, &status, NULL))
        return false;
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    for (const char *entry; (entry = listing_next(listing));)
        if (!add_from_disk(packing, file, entry, path_join(path, entry, &arena)))
            return false;
    BUFFER_AUTO struct buffer piece = { 0 };
    ssize_t size = 0;
    for (; !listing && (size = descriptor_read_some(file, &piece)) > 0; piece.size = 0)
        if (!add_content(packing->archive, buffer_slice(&piece), error))
            return false;
    return size == 0 || fail_errno(error, "cannot read %s", path);
}

bool checkout_tar(const struct checkout *checkout, int descriptor, struct buffer *removed)
{
    struct error *error = checkout->objects->error;
    struct sandbox_git *git = checkout->git;
    /* Changes that land on a tree in use must look newer than what was built from it. */
    struct packing packing = { checkout, archive_write_new(), removed, time(NULL) - (removed ? 0 : 2) };
    /* GNU's format holds names of any length as plain bytes, and every tar reads it. */
    archive_write_set_format_gnutar(packing.archive);
    bool written =
        (archive_write_open_fd(packing.archive, descriptor) == ARCHIVE_OK || fail_tar(packing.archive, error)) &&
        changes_walk(&(struct walk){ checkout->objects, add_change, &packing },
                     (struct change){ "", checkout->before, checkout->after }) &&
        (!git ||
         (sandbox_git_finish(git, checkout->after) && add_from_disk(&packing, AT_FDCWD, git->directory, ".git"))) &&
        (archive_write_close(packing.archive) == ARCHIVE_OK || fail_tar(packing.archive, error));
    archive_write_free(packing.archive);
    return written;
}
