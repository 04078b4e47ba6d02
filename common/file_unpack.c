/* The stream written to a directory. It may be a stranger's, so every path is walked by descriptor. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"
#include "common/file_stream.h"
#include "common/list.h"

struct unpacker {
    struct file_sink sink;
    const char *path;
    struct file_tally *tally;
    struct arena arena;
    int root, file;
    struct file_entry current; /* Of `file`, with `size` counting down. */
    struct buffer
        directories; /* Of struct file_entry. Their modes and times are set last, as content would undo them. */
};

/* Opens the directory that holds `path`, making what is missing. `*name` is NULL if the path is the root itself. */
static int open_parent(struct unpacker *unpacker, const char *path, const char **name, struct arena *arena,
                       struct error *error)
{
    int parent = fcntl(unpacker->root, F_DUPFD_CLOEXEC, 0);
    *name = NULL;
    for (struct slice rest = slice_of(path); rest.data && parent >= 0;) {
        struct slice part = slice_split(&rest, '/');
        if (!part.size || slice_is(part, "."))
            continue;
        if (slice_is(part, "..")) {
            error_set(error, STATUS_INVALID_PARAMS, "%s would leave the directory", path);
            descriptor_close(&parent);
            return -1;
        }
        if (*name) {
            DESCRIPTOR_AUTO int above = parent;
            mkdirat(above, *name, 0755);
            parent = openat(above, *name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        }
        *name = arena_text(arena, part);
    }
    if (parent < 0)
        error_set(error, STATUS_FAILED, "cannot write %s: %s", path,
                  errno == ENOTDIR ? "a file or a link is in its path" : strerror(errno));
    return parent;
}

static bool set_attributes(int descriptor, const struct file_entry *entry)
{
    const struct timespec times[] = { { entry->time, 0 }, { entry->time, 0 } };
    return fchmod(descriptor, entry->mode & 0777) == 0 && futimens(descriptor, times) == 0;
}

static bool write_content(struct file_sink *sink, struct slice content, struct error *error)
{
    struct unpacker *unpacker = CONTAINER_OF(sink, struct unpacker, sink);
    unpacker->current.size -= content.size;
    if (!descriptor_write_all(unpacker->file, content) ||
        (!unpacker->current.size && !set_attributes(unpacker->file, &unpacker->current)))
        return fail_errno(error, "cannot write %s", unpacker->current.path);
    return true;
}

static struct file_entry kept(struct unpacker *unpacker, struct file_entry entry)
{
    entry.path = arena_text(&unpacker->arena, slice_of(entry.path));
    return entry;
}

static bool make_directory(struct unpacker *unpacker, int parent, const char *name, const struct file_entry *entry)
{
    struct stat status;
    bool is_there = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
    /* One that is there keeps its mode, unless an earlier copy has left it read-only. */
    if (is_there && (status.st_mode & S_IWUSR || entry->mode & S_IWUSR))
        return true;
    struct file_entry directory = kept(unpacker, *entry);
    BUFFER_PUSH(&unpacker->directories, directory);
    return (is_there ? fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) : mkdirat(parent, name, 0700)) == 0;
}

static bool make_hard_link(struct unpacker *unpacker, int parent, const char *name, const char *target)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct error ignored;
    const char *target_name;
    errno = EINVAL;
    DESCRIPTOR_AUTO int target_parent = open_parent(unpacker, target, &target_name, &arena, &ignored);
    struct stat wanted, there;
    if (target_parent < 0 || !target_name || fstatat(target_parent, target_name, &wanted, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    /* tar stores a file that was named twice as a link to itself. */
    if (fstatat(parent, name, &there, AT_SYMLINK_NOFOLLOW) == 0 && there.st_ino == wanted.st_ino &&
        there.st_dev == wanted.st_dev)
        return true;
    return (unlinkat(parent, name, 0) == 0 || errno == ENOENT) &&
           linkat(target_parent, target_name, parent, name, 0) == 0;
}

static bool make_entry(struct unpacker *unpacker, int parent, const char *name, const struct file_entry *entry)
{
    if (S_ISDIR(entry->mode))
        return make_directory(unpacker, parent, name, entry);
    if (!(entry->mode & S_IFMT))
        return make_hard_link(unpacker, parent, name, entry->link);
    /* What is there is replaced, not written through. */
    if (unlinkat(parent, name, 0) < 0 && errno != ENOENT)
        return false;
    if (S_ISLNK(entry->mode))
        return symlinkat(entry->link, parent, name) == 0;
    unpacker->current = kept(unpacker, *entry);
    unpacker->file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return unpacker->file >= 0 && (entry->size || set_attributes(unpacker->file, entry));
}

static bool open_root(struct unpacker *unpacker, struct error *error)
{
    if (unpacker->root >= 0)
        return true;
    return directory_make_shared(unpacker->path, error) &&
           ((unpacker->root = open(unpacker->path, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0 ||
            fail_file(error, "cannot write to", unpacker->path));
}

static bool begin_entry(struct file_sink *sink, const struct file_entry *entry, struct error *error)
{
    struct unpacker *unpacker = CONTAINER_OF(sink, struct unpacker, sink);
    ARENA_AUTO struct arena arena = { 0 };
    const char *name;
    descriptor_close(&unpacker->file);
    if (!tally_entry(unpacker->tally, entry))
        return true;
    DESCRIPTOR_AUTO int parent =
        open_root(unpacker, error) ? open_parent(unpacker, entry->path, &name, &arena, error) : -1;
    if (parent < 0)
        return false;
    if (!name)
        return S_ISDIR(entry->mode) || fail(error, STATUS_INVALID_PARAMS, "a file has no name");
    return make_entry(unpacker, parent, name, entry) || fail_errno(error, "cannot write %s", entry->path);
}

static bool settle_directory(struct unpacker *unpacker, const struct file_entry *entry, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *name;
    DESCRIPTOR_AUTO int parent = open_parent(unpacker, entry->path, &name, &arena, error);
    DESCRIPTOR_AUTO int directory =
        parent < 0 || !name ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return (directory >= 0 && set_attributes(directory, entry)) || fail_errno(error, "cannot write %s", entry->path);
}

static bool finish(struct file_sink *sink, bool is_whole, struct error *error)
{
    struct unpacker *unpacker = CONTAINER_OF(sink, struct unpacker, sink);
    is_whole = is_whole && open_root(unpacker, error);
    for (size_t count = BUFFER_COUNT(&unpacker->directories, struct file_entry); count && is_whole; count--)
        is_whole =
            settle_directory(unpacker, &BUFFER_ITEMS(&unpacker->directories, struct file_entry)[count - 1], error);
    descriptor_close(&unpacker->file);
    descriptor_close(&unpacker->root);
    buffer_fini(&unpacker->directories);
    arena_fini(&unpacker->arena);
    free(unpacker);
    return is_whole;
}

struct file_sink *sink_to_directory(const char *path, struct file_tally *tally)
{
    struct unpacker *unpacker = memory_zeroed(sizeof *unpacker);
    *unpacker = (struct unpacker){ { begin_entry, write_content, finish }, path, tally, .root = -1, .file = -1 };
    return &unpacker->sink;
}
