#include "providers/skills/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "providers/skills/bundle.h"

struct packer {
    struct archive *archive;
    struct bundle_usage usage;
    struct error *error;
};

static bool fail_to_write(struct packer *packer, const char *path)
{
    return fail(packer->error, STATUS_FAILED, "cannot pack %s: %s", path, archive_error_string(packer->archive) ?: "");
}

static bool write_header(struct packer *packer, const char *path, const struct stat *status, const char *target)
{
    struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, path);
    archive_entry_set_mode(header, status->st_mode);
    archive_entry_set_size(header, target ? 0 : status->st_size);
    archive_entry_copy_symlink(header, target);
    int result = archive_write_header(packer->archive, header);
    archive_entry_free(header);
    return result == ARCHIVE_OK || fail_to_write(packer, path);
}

static bool pack_file(struct packer *packer, int parent, const char *path, struct stat *status)
{
    BUFFER_AUTO struct buffer content = { 0 };
    if (!file_read(parent, basename(path), (size_t)status->st_size, &content, packer->error))
        return false;
    status->st_size = (off_t)content.size;
    return write_header(packer, path, status, NULL) &&
           (archive_write_data(packer->archive, content.data, content.size) == status->st_size ||
            fail_to_write(packer, path));
}

static bool pack_directory(struct packer *packer, int parent, const char *name, const char *prefix);

static bool pack_entry(struct packer *packer, int parent, const char *path)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct stat status;
    if (fstatat(parent, basename(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(packer->error, "cannot read %s", path);
    if (!bundle_check_depth(path, packer->error) ||
        !bundle_charge(&packer->usage, S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0, 1, packer->error))
        return false;
    if (S_ISDIR(status.st_mode))
        return pack_directory(packer, parent, basename(path), arena_format(&arena, "%s/", path));
    if (S_ISREG(status.st_mode))
        return pack_file(packer, parent, path, &status);
    char *target = arena_zeroed(&arena, PATH_MAX);
    if (readlinkat(parent, basename(path), target, PATH_MAX - 1) < 0)
        return fail(packer->error, STATUS_INVALID_PARAMS, "'%s' is a device, a pipe or a socket", path);
    return write_header(packer, path, &status, target);
}

static bool pack_directory(struct packer *packer, int parent, const char *name, const char *prefix)
{
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    for (const char *entry; (entry = listing_next(listing));) {
        ARENA_AUTO struct arena arena = { 0 };
        if (!bundle_is_litter(slice_of(entry)) &&
            !pack_entry(packer, dirfd(listing), arena_format(&arena, "%s%s", prefix, entry)))
            return false;
    }
    return listing || fail_errno(packer->error, "cannot read %s", *prefix ? prefix : name);
}

bool skill_pack_folder(const char *path, int output, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct packer packer = { archive_write_new(), .error = error };
    /* GNU's format takes names as bytes, in any locale. */
    archive_write_set_format_gnutar(packer.archive);
    bool is_packed = (archive_write_open_fd(packer.archive, output) == ARCHIVE_OK || fail_to_write(&packer, path)) &&
                     pack_directory(&packer, AT_FDCWD, arena_format(&arena, "%s/.", path), "") &&
                     (archive_write_close(packer.archive) == ARCHIVE_OK || fail_to_write(&packer, path));
    archive_write_free(packer.archive);
    return is_packed;
}
