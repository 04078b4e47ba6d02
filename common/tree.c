#include "common/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/encoding.h"
#include "common/file.h"

enum {
    REMOVAL_DEPTH_MAX = 32,
    REMOVAL_PASSES_MAX = 100000,
};

DIR *listing_open(int parent, const char *name)
{
    int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = directory < 0 ? NULL : fdopendir(directory);
    if (!listing)
        descriptor_close(&directory);
    return listing;
}

const char *listing_next(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

void listing_close(DIR **listing)
{
    int saved = errno;
    if (*listing)
        closedir(*listing);
    *listing = NULL;
    errno = saved;
}

static bool remove_entry(int top, int parent, const char *name, unsigned depth);

static bool remove_content(int top, int parent, const char *name, unsigned depth)
{
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    for (const char *entry; (entry = listing_next(listing));)
        if (!remove_entry(depth ? top : dirfd(listing), dirfd(listing), entry, depth + 1))
            return false;
    return listing || errno == ENOENT;
}

/* What lies too deep is moved to the top, for a later pass, so that few descriptors are open at once. */
static bool remove_entry(int top, int parent, const char *name, unsigned depth)
{
    struct stat own, above;
    if (unlinkat(parent, name, 0) == 0)
        return true;
    if (fstatat(parent, name, &own, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if (!S_ISDIR(own.st_mode) || (depth && (fstat(parent, &above) < 0 || above.st_dev != own.st_dev)))
        return false;
    if ((own.st_mode & S_IRWXU) != S_IRWXU && fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if (depth == REMOVAL_DEPTH_MAX) {
        char moved[33];
        random_hex(moved, sizeof moved - 1);
        return renameat(parent, name, top, moved) == 0;
    }
    return remove_content(top, parent, name, depth) &&
           (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT || errno == ENOTEMPTY);
}

bool tree_remove(const char *path, struct error *error)
{
    struct stat status;
    for (int pass = 0; lstat(path, &status) == 0; pass++)
        if (pass == REMOVAL_PASSES_MAX || !remove_entry(-1, AT_FDCWD, path, 0))
            break;
    return (lstat(path, &status) < 0 && errno == ENOENT) || fail_errno(error, "cannot remove %s", path);
}

static bool copy_data(int from, int to, off_t size)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0 && at < size;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        ssize_t copied = lseek(to, at, SEEK_SET) < 0 ? -1 : sendfile(to, from, &at, (size_t)(end - at));
        if (copied <= 0)
            return false;
    }
    return ftruncate(to, size) == 0;
}

static bool copy_attributes(int from, int to, const struct stat *status)
{
    char mark[8];
    ssize_t size = S_ISDIR(status->st_mode) ? fgetxattr(from, "user.overlay.opaque", mark, sizeof mark) : -1;
    return (size < 0 || fsetxattr(to, "user.overlay.opaque", mark, (size_t)size, 0) == 0) &&
           fchmod(to, status->st_mode & (0777 | S_ISVTX)) == 0 &&
           futimens(to, (struct timespec[]){ status->st_atim, status->st_mtim }) == 0;
}

struct place {
    int parent;
    const char *name;
};

static bool copy_entry(struct place from, struct place to, unsigned depth, struct error *error);

static bool copy_directory(struct place from, struct place to, const struct stat *status, unsigned depth,
                           struct error *error)
{
    if (depth == TREE_DEPTH_MAX)
        return fail(error, STATUS_LIMIT_REACHED, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    LISTING_AUTO DIR *listing = listing_open(from.parent, from.name);
    DESCRIPTOR_AUTO int copy = listing && mkdirat(to.parent, to.name, 0700) == 0
                                   ? openat(to.parent, to.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                                   : -1;
    if (copy < 0)
        return fail_errno(error, "cannot copy %s", from.name);
    for (const char *name; (name = listing_next(listing));)
        if (!copy_entry((struct place){ dirfd(listing), name }, (struct place){ copy, name }, depth + 1, error))
            return false;
    return copy_attributes(dirfd(listing), copy, status) || fail_errno(error, "cannot copy %s", from.name);
}

static bool copy_file(struct place from, struct place to, const struct stat *status)
{
    DESCRIPTOR_AUTO int source = openat(from.parent, from.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    DESCRIPTOR_AUTO int copy =
        source < 0 ? -1 : openat(to.parent, to.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return copy >= 0 && copy_data(source, copy, status->st_size) && copy_attributes(source, copy, status);
}

__attribute__((noinline)) static bool copy_link(struct place from, struct place to)
{
    char target[PATH_MAX] = "";
    return readlinkat(from.parent, from.name, target, sizeof target - 1) > 0 &&
           symlinkat(target, to.parent, to.name) == 0;
}

static bool copy_entry(struct place from, struct place to, unsigned depth, struct error *error)
{
    struct stat status;
    bool copied = fstatat(from.parent, from.name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (copied && S_ISDIR(status.st_mode))
        return copy_directory(from, to, &status, depth, error);
    if (copied && S_ISREG(status.st_mode))
        copied = copy_file(from, to, &status);
    else if (copied && S_ISLNK(status.st_mode))
        copied = copy_link(from, to);
    /* Device 0 is how an overlay marks a deleted file. */
    else if (copied && (S_ISFIFO(status.st_mode) || (S_ISCHR(status.st_mode) && !status.st_rdev)))
        copied = mknodat(to.parent, to.name, status.st_mode & (S_IFMT | 0777), 0) == 0;
    return copied || fail_errno(error, "cannot copy %s", from.name);
}

bool tree_copy(const char *from, const char *to, struct error *error)
{
    return copy_entry((struct place){ AT_FDCWD, from }, (struct place){ AT_FDCWD, to }, 0, error);
}
