#include "workspace/store/path.h"

#include <ctype.h>

#include "common/emit.h"
#include "common/spelling.h"

const char *path_normalize(struct slice text, struct arena *arena)
{
    char *path = arena_zeroed(arena, text.size + 1);
    size_t size = 0;
    for (struct slice rest = text; rest.data;) {
        struct slice name = slice_split(&rest, '/');
        if (slice_is(name, "..")) {
            const char *slash = memrchr(path, '/', size);
            size = slash ? (size_t)(slash - path) : 0;
        } else if (name.size && !slice_is(name, ".")) {
            if (size)
                path[size++] = '/';
            size = (size_t)(slice_put(path + size, name) - path);
        }
    }
    path[size] = '\0';
    return path;
}

/* The invisible characters that HFS+ leaves out when it compares names. */
static bool starts_with_ignorable(struct slice text)
{
    const unsigned char *at = (const unsigned char *)text.data;
    if (text.size < 3 || at[0] >> 4 != 0xe)
        return false;
    unsigned point = (at[0] & 0xfu) << 12 | (at[1] & 0x3fu) << 6 | (at[2] & 0x3fu);
    return (point >= 0x200c && point <= 0x200f) || (point >= 0x202a && point <= 0x202e) ||
           (point >= 0x206a && point <= 0x206f) || point == 0xfeff;
}

/* NTFS ignores dots and spaces at the end, and what follows a colon. */
static bool is_spelling_of(struct slice name, const char *word)
{
    while (name.size && (*word || name.data[0] != ':')) {
        bool is_ignorable = starts_with_ignorable(name);
        if (!is_ignorable && *word && tolower((unsigned char)name.data[0]) != *word++)
            return false;
        name = slice_after(name, is_ignorable ? 3 : 1);
        while (!*word && name.size && (name.data[0] == '.' || name.data[0] == ' '))
            name = slice_after(name, 1);
        if (!*word && name.size && name.data[0] != ':' && !starts_with_ignorable(name))
            return false;
    }
    return !*word;
}

bool path_name_is_git(struct slice name)
{
    for (struct slice rest = name; rest.data;) {
        struct slice part = slice_split(&rest, '\\');
        if (is_spelling_of(part, ".git") || is_spelling_of(part, "git~1"))
            return true;
    }
    return false;
}

const char *path_fault(const char *path)
{
    size_t depth = 0;
    if (strlen(path) > PATH_SIZE_MAX)
        return "the path is longer than 4095 bytes";
    for (struct slice rest = slice_of(path); rest.data;) {
        struct slice name = slice_split(&rest, '/');
        if (++depth > PATH_DEPTH_MAX)
            return "the path is more than 128 levels deep";
        if (name.size > PATH_NAME_SIZE_MAX)
            return "a name is longer than 255 bytes";
        if (slice_is(name, ".git"))
            return "the .git of a nested repository cannot be stored";
        if (path_name_is_git(name))
            return "a name that some systems take for .git cannot be stored";
    }
    return NULL;
}

bool path_read(struct json string, const char *what, const char **path, struct arena *arena, struct error *error)
{
    struct slice text = spelling_read(string, arena);
    *path = path_normalize(text, arena);
    if (string.kind > KIND_NULL && (!text.data || strlen(text.data) != text.size))
        return fail(error, STATUS_INVALID_PARAMS, "%s must be a string without NUL", what);
    const char *fault = path_fault(*path);
    return !fault || fail(error, STATUS_INVALID_PARAMS, "%s '/%.200s': %s", what, *path, fault);
}

bool paths_read(struct json list, const char *what, struct words *paths, struct arena *arena, struct error *error)
{
    SCAN_EACH (entry, list) {
        const char *path;
        if (entry.value.kind != KIND_STRING)
            return fail(error, STATUS_INVALID_PARAMS, "%s must be a list of paths", what);
        if (!path_read(entry.value, what, &path, arena, error))
            return false;
        words_add(paths, path, arena);
    }
    return true;
}

void path_emit(struct buffer *out, const char *key, const char *path)
{
    BUFFER_AUTO struct buffer absolute = { 0 };
    buffer_append_byte(&absolute, '/');
    buffer_append_text(&absolute, path);
    emit_spelled(out, key, buffer_slice(&absolute));
}

void paths_emit(struct buffer *out, const char *key, struct words paths)
{
    emit_open(out, key, '[');
    for (size_t index = 0; index < paths.count; index++)
        path_emit(out, NULL, paths.items[index]);
    emit_close(out, ']');
}

const char *path_join(const char *directory, const char *rest, struct arena *arena)
{
    return arena_format(arena, "%s%s%s", directory, *directory && *rest ? "/" : "", rest);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_covers(const char *directory, const char *path)
{
    size_t size = strlen(directory);
    return !size || (strncmp(path, directory, size) == 0 && (path[size] == '/' || !path[size]));
}

bool paths_cover(struct words directories, const char *path)
{
    for (size_t index = 0; index < directories.count; index++)
        if (path_covers(directories.items[index], path))
            return true;
    return false;
}

bool path_meets(const char *left, const char *right)
{
    return path_covers(left, right) || path_covers(right, left);
}

static int rank_of(char byte)
{
    return !byte ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int path_compare(const char *left, const char *right)
{
    for (; *left && *left == *right; left++)
        right++;
    return rank_of(*left) - rank_of(*right);
}

size_t path_enter(struct buffer *path, const char *name)
{
    size_t size = path->size;
    if (size)
        buffer_append_byte(path, '/');
    buffer_append_text(path, name);
    buffer_text(path);
    return size;
}

void path_leave(struct buffer *path, size_t size)
{
    path->size = size;
    buffer_text(path);
}
