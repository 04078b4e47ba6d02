#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"

enum {
    READ_SIZE = 64 * 1024,
    JSON_FILE_MAX = 1 << 20,
};

void descriptor_close(int *descriptor)
{
    int saved = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved;
}

bool descriptor_write_all(int descriptor, struct slice bytes)
{
    while (bytes.size) {
        ssize_t written = write(descriptor, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return false;
        bytes = slice_after(bytes, written < 0 ? 0 : (size_t)written);
    }
    return true;
}

ssize_t descriptor_read_some(int descriptor, struct buffer *out)
{
    char *room = buffer_reserve(out, READ_SIZE);
    if (!room) {
        errno = ENOMEM;
        return -1;
    }
    ssize_t size;
    do
        size = read(descriptor, room, READ_SIZE);
    while (size < 0 && errno == EINTR);
    out->size += size > 0 ? (size_t)size : 0;
    return size;
}

void descriptor_copy(int from, int to)
{
    BUFFER_AUTO struct buffer bytes = { 0 };
    while (descriptor_read_some(from, &bytes) > 0 && descriptor_write_all(to, buffer_slice(&bytes)))
        bytes.size = 0;
}

bool descriptor_read_all(int descriptor, size_t size_max, struct buffer *out, struct error *error)
{
    ssize_t size;
    while ((size = descriptor_read_some(descriptor, out)) > 0)
        if (out->size > size_max)
            return fail(error, STATUS_TOO_LARGE, "larger than the limit of %zu bytes", size_max);
    return size == 0 || fail_errno(error, "cannot read");
}

int descriptor_holding(struct slice content)
{
    int descriptor = memfd_create("shoal", MFD_CLOEXEC);
    if (descriptor >= 0 && (!descriptor_write_all(descriptor, content) || lseek(descriptor, 0, SEEK_SET) < 0))
        descriptor_close(&descriptor);
    return descriptor;
}

bool file_read(int directory, const char *path, size_t size_max, struct buffer *out, struct error *error)
{
    DESCRIPTOR_AUTO int descriptor = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail(error, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_FAILED, "%s: %s", path, strerror(errno));
    return descriptor_read_all(descriptor, size_max, out, error) || fail_within(error, "%s", path);
}

bool file_replace(int directory, const char *name, struct slice content, struct error *error)
{
    char draft[NAME_MAX + 1];
    snprintf(draft, sizeof draft, "%s.new", name);
    DESCRIPTOR_AUTO int descriptor = openat(directory, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (descriptor < 0 || !descriptor_write_all(descriptor, content) || fsync(descriptor) < 0 ||
        renameat(directory, draft, directory, name) < 0 || fsync(directory) < 0)
        return fail_errno(error, "cannot write %s", name);
    return true;
}

static bool make_with_parents(const char *path, mode_t mode, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    char *partial = arena_format(&arena, "%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return fail_errno(error, "cannot make the directory %s", partial);
        *slash = '/';
    }
    return true;
}

bool directory_make(const char *path, struct error *error)
{
    return make_with_parents(path, 0700, error);
}

bool directory_make_shared(const char *path, struct error *error)
{
    return make_with_parents(path, 0755, error);
}

bool directory_sync(const char *path, struct error *error)
{
    DESCRIPTOR_AUTO int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (directory >= 0 && fsync(directory) == 0) || fail_errno(error, "cannot sync %s", path);
}

bool file_write(const char *path, struct slice content)
{
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file >= 0 && descriptor_write_all(file, content);
}

bool fail_file(struct error *error, const char *action, const char *path)
{
    return fail(error, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_FAILED, "%s %s: %s", action, path, strerror(errno));
}

bool file_counts_oom_kills(const char *path)
{
    BUFFER_AUTO struct buffer content = { 0 };
    struct error ignored;
    file_read(AT_FDCWD, path, JSON_FILE_MAX, &content, &ignored);
    const char *line = strstr(buffer_text(&content), "\noom_kill ");
    return line && line[strlen("\noom_kill ")] != '0';
}

struct json file_read_json(const char *path, struct arena *arena)
{
    BUFFER_AUTO struct buffer content = { 0 };
    struct error ignored;
    struct json json;
    file_read(AT_FDCWD, path, JSON_FILE_MAX, &content, &ignored);
    scan_document(slice_of(arena_text(arena, buffer_slice(&content))), &json);
    return json;
}

bool path_is_within(const char *path, const char *directory)
{
    size_t size = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

const char *path_from_root(const char *path, struct arena *arena)
{
    BUFFER_AUTO struct buffer normal = { 0 };
    for (struct slice rest = slice_of(path); rest.size;) {
        struct slice name = slice_split(&rest, '/');
        if (slice_is(name, ".."))
            while (normal.size && normal.data[--normal.size] != '/')
                continue;
        else if (name.size && !slice_is(name, "."))
            buffer_format(&normal, "/%.*s", SLICE_ARGS(name));
    }
    return arena_text(arena, buffer_slice(&normal));
}
