/* The stream read from a directory, and carried over a conduit. */
#include "common/file_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/list.h"
#include "common/tree.h"

enum {
    SKIPPED_LISTED_MAX = 100,
    PROC_MAGIC = 0x9fa0,
    SYSFS_MAGIC = 0x62656572,
};

bool tally_entry(struct file_tally *tally, const struct file_entry *entry)
{
    bool is_storable = S_ISREG(entry->mode) || S_ISDIR(entry->mode) || S_ISLNK(entry->mode) || !(entry->mode & S_IFMT);
    if (!is_storable && tally->skipped_count++ < SKIPPED_LISTED_MAX)
        emit_string(&tally->skipped, NULL, slice_head(slice_of(entry->path), PATH_MAX));
    tally->files += is_storable && !S_ISDIR(entry->mode);
    tally->bytes += S_ISREG(entry->mode) ? entry->size : 0;
    return is_storable;
}

void tally_emit(const struct file_tally *tally, struct buffer *out)
{
    emit_number(out, "files", tally->files);
    emit_number(out, "bytes", tally->bytes);
    emit_number(out, "skippedCount", tally->skipped_count);
    emit_open(out, "skipped", '[');
    buffer_append(out, buffer_slice(&tally->skipped));
    emit_close(out, ']');
}

struct walk {
    struct file_sink *sink;
    struct buffer path, content;
    char link[PATH_MAX];
    enum {
        WHOLE_TREE,
        STAMPS,
        NAMED
    } extent;
    struct error *error;
};

static bool fail_reading(struct walk *walk)
{
    return fail_errno(walk->error, "cannot read %s", buffer_text(&walk->path));
}

static bool send_content(struct walk *walk, int parent, const char *name, uint64_t size)
{
    DESCRIPTOR_AUTO int file = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    for (; size; size -= lesser(size, walk->content.size)) {
        walk->content.size = 0;
        if (file < 0 || descriptor_read_some(file, &walk->content) < 0)
            return fail_reading(walk);
        if (!walk->content.size)
            return fail(walk->error, STATUS_FAILED, "%s shrank while it was read", buffer_text(&walk->path));
        if (!walk->sink->write(walk->sink, slice_head(buffer_slice(&walk->content), size), walk->error))
            return false;
    }
    return true;
}

static bool send_listing(struct walk *walk, DIR *listing, unsigned depth);

/* No program can set a file's time of change, and a file that is moved keeps its number. */
static int64_t stamp_of(const struct stat *status)
{
    const uint64_t facts[] = { status->st_ino, (uint64_t)status->st_size, (uint64_t)status->st_ctim.tv_sec,
                               (uint64_t)status->st_ctim.tv_nsec };
    uint64_t hash = 0;
    for (size_t index = 0; index < COUNT_OF(facts) && !S_ISDIR(status->st_mode); index++) {
        hash = (hash ^ facts[index]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return (int64_t)hash;
}

static bool send_entry(struct walk *walk, int parent, const char *name, unsigned depth)
{
    struct stat status;
    ssize_t link_size = 0;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(status.st_mode) && (link_size = readlinkat(parent, name, walk->link, sizeof walk->link - 1)) < 0))
        return (walk->extent != WHOLE_TREE && (errno == ENOENT || errno == ENOTDIR)) || fail_reading(walk);
    walk->link[link_size] = '\0';
    struct file_entry entry = { buffer_text(&walk->path), walk->link, status.st_mode,
                                S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0, status.st_mtime };
    if (walk->extent == STAMPS)
        entry = (struct file_entry){ entry.path, "", entry.mode, 0, stamp_of(&status) };
    if (!walk->sink->begin(walk->sink, &entry, walk->error))
        return false;
    if (!S_ISDIR(status.st_mode) || walk->extent == NAMED)
        return !entry.size || send_content(walk, parent, name, entry.size);
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    buffer_append_byte(&walk->path, '/');
    return listing ? send_listing(walk, listing, depth + 1) : fail_reading(walk);
}

static bool send_listing(struct walk *walk, DIR *listing, unsigned depth)
{
    struct statfs system;
    /* What the kernel makes up is no file. */
    if (fstatfs(dirfd(listing), &system) == 0 && (system.f_type == PROC_MAGIC || system.f_type == SYSFS_MAGIC))
        return true;
    if (depth > TREE_DEPTH_MAX)
        return fail(walk->error, STATUS_LIMIT_REACHED, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    size_t prefix_size = walk->path.size;
    for (const char *name; (name = listing_next(listing));) {
        walk->path.size = prefix_size;
        buffer_append_text(&walk->path, name);
        if (!send_entry(walk, dirfd(listing), name, depth))
            return false;
    }
    return true;
}

static bool send_named(struct walk *walk, DIR *root, struct slice names)
{
    for (struct slice name = slice_split(&names, '\0'); names.data; name = slice_split(&names, '\0')) {
        walk->path.size = 0;
        buffer_append(&walk->path, name);
        if (!send_entry(walk, dirfd(root), name.data, 0))
            return false;
    }
    return true;
}

static bool stream(struct walk *walk, const char *path, struct slice names)
{
    LISTING_AUTO DIR *root = opendir(path);
    bool is_whole = !root                   ? fail_file(walk->error, "cannot read", path)
                    : walk->extent == NAMED ? send_named(walk, root, names)
                                            : send_listing(walk, root, 0);
    buffer_fini(&walk->path);
    buffer_fini(&walk->content);
    return walk->sink->finish(walk->sink, is_whole, walk->error);
}

bool stream_directory(const char *path, struct file_sink *sink, struct error *error)
{
    return stream(&(struct walk){ sink, .extent = WHOLE_TREE, .error = error }, path, NO_SLICE);
}

bool stream_stamps(const char *path, struct file_sink *sink, struct error *error)
{
    return stream(&(struct walk){ sink, .extent = STAMPS, .error = error }, path, NO_SLICE);
}

bool stream_named(const char *path, struct slice names, struct file_sink *sink, struct error *error)
{
    return stream(&(struct walk){ sink, .extent = NAMED, .error = error }, path, names);
}

/* Followed by the path and the link, each with its NUL. */
struct sent_entry {
    uint64_t mode, size;
    int64_t time;
};

static bool receive_entry(struct conduit *conduit, struct file_sink *sink, uint64_t *owed, struct error *error)
{
    struct sent_entry sent;
    struct slice names;
    if (!conduit_take(conduit, &sent, sizeof sent, &names, error))
        return false;
    struct slice path = slice_split(&names, '\0'), link = slice_split(&names, '\0');
    if (!names.data || *owed)
        return fail(error, STATUS_FAILED, "the stream of files is malformed");
    *owed = S_ISREG(sent.mode) ? sent.size : 0;
    return sink->begin(sink, &(struct file_entry){ path.data, link.data, sent.mode, *owed, sent.time }, error);
}

static bool receive_stream(struct conduit *conduit, struct file_sink *sink, struct error *error)
{
    for (uint64_t owed = 0; conduit_receive(conduit, error);) {
        struct slice piece = buffer_slice(&conduit->piece);
        if (conduit->kind == CONDUIT_DONE && !owed)
            return true;
        if (conduit->kind == CONDUIT_ENTRY) {
            if (!receive_entry(conduit, sink, &owed, error))
                return false;
            continue;
        }
        if (conduit->kind != CONDUIT_DATA || !piece.size || piece.size > owed)
            return fail(error, STATUS_FAILED, "the stream of files is malformed");
        owed -= piece.size;
        if (!sink->write(sink, piece, error))
            return false;
    }
    return false;
}

bool stream_conduit(struct conduit *conduit, struct file_sink *sink, struct error *error)
{
    return sink->finish(sink, receive_stream(conduit, sink, error), error);
}

struct conduit_sink {
    struct file_sink sink;
    struct conduit *conduit;
};

static struct conduit *conduit_of(struct file_sink *sink)
{
    return CONTAINER_OF(sink, struct conduit_sink, sink)->conduit;
}

static bool conduit_begin(struct file_sink *sink, const struct file_entry *entry, struct error *error)
{
    BUFFER_AUTO struct buffer head = { 0 };
    struct sent_entry sent = { entry->mode, entry->size, entry->time };
    BUFFER_PUSH(&head, sent);
    buffer_format(&head, "%s%c%s%c", entry->path, '\0', entry->link, '\0');
    return conduit_send(conduit_of(sink), CONDUIT_ENTRY, buffer_slice(&head), NO_SLICE, error);
}

static bool conduit_write(struct file_sink *sink, struct slice content, struct error *error)
{
    return conduit_send(conduit_of(sink), CONDUIT_DATA, NO_SLICE, content, error);
}

static bool conduit_finish(struct file_sink *sink, bool is_whole, struct error *error)
{
    is_whole = is_whole && conduit_send(conduit_of(sink), CONDUIT_DONE, NO_SLICE, NO_SLICE, error);
    free(sink);
    return is_whole;
}

struct file_sink *sink_to_conduit(struct conduit *conduit)
{
    struct conduit_sink *sink = memory_zeroed(sizeof *sink);
    *sink = (struct conduit_sink){ { conduit_begin, conduit_write, conduit_finish }, conduit };
    return &sink->sink;
}
