#include "providers/skills/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/utf8.h"
#include "providers/skills/limits.h"
#include "providers/skills/unicode.h"

enum {
    BLOCK_SIZE = 64 * 1024,
};

struct unpacker {
    struct bundle *bundle;
    struct archive *archive;
    struct bundle_usage usage;
    struct buffer entries, block;
    struct arena *arena;
    struct error *error;
};

bool bundle_charge(struct bundle_usage *usage, uint64_t size, uint64_t entry_count, struct error *error)
{
    if ((usage->size += size) > SOURCE_SIZE_MAX)
        return fail(error, STATUS_TOO_LARGE, "the source has more than the limit of %d MiB", SOURCE_SIZE_MAX >> 20);
    return (usage->entry_count += entry_count) <= SOURCE_ENTRIES_MAX ||
           fail(error, STATUS_TOO_LARGE, "the source has more than the limit of %d files", SOURCE_ENTRIES_MAX);
}

bool bundle_check_depth(const char *path, struct error *error)
{
    size_t depth = 1;
    for (const char *at = path; *at; at++)
        depth += *at == '/';
    return (depth <= SOURCE_DEPTH_MAX && strlen(path) <= SOURCE_PATH_SIZE_MAX) ||
           fail(error, STATUS_TOO_LARGE, "'%.200s' is past the limit of %d levels or %d bytes for a path", path,
                SOURCE_DEPTH_MAX, SOURCE_PATH_SIZE_MAX);
}

bool bundle_is_litter(struct slice name)
{
    static const char *const names[] = { "__MACOSX", ".DS_Store", "Icon\r", "Thumbs.db", "desktop.ini", ".git" };
    for (size_t index = 0; index < COUNT_OF(names); index++)
        if (name.size == strlen(names[index]) && strncasecmp(name.data, names[index], name.size) == 0)
            return true;
    return slice_starts_with(name, SLICE("._"));
}

static bool holds_litter(const char *path)
{
    for (struct slice rest = slice_of(path); rest.data;)
        if (bundle_is_litter(slice_split(&rest, '/')))
            return true;
    return false;
}

static bool fail_to_read(struct unpacker *unpacker)
{
    return fail(unpacker->error, STATUS_INVALID_PARAMS, "cannot read the archive: %s",
                archive_error_string(unpacker->archive) ?: "it is damaged");
}

/* As composed UTF-8 with slashes. A name that is not UTF-8 is in the encoding that its format had before. */
static const char *decode_name(struct unpacker *unpacker, const char *name)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (!name || strlen(name) > 2 * SOURCE_PATH_SIZE_MAX) {
        error_set(unpacker->error, STATUS_INVALID_PARAMS, "a name in the archive is damaged or too long");
        return NULL;
    }
    bool is_zip = archive_format(unpacker->archive) == ARCHIVE_FORMAT_ZIP;
    if (!utf8_is_valid(slice_of(name)))
        name = unicode_convert(slice_of(name), is_zip ? "CP437" : "ISO-8859-1", &arena).data ?: name;
    char *path = (char *)unicode_compose(name, unpacker->arena);
    for (char *at = path; (at = strchr(at, '\\'));)
        *at = '/';
    return path;
}

/* `path` as seen from the directory `base`. NULL if that is outside the root; only a link may climb at all. */
static const char *resolve(struct slice base, const char *path, bool may_climb, struct arena *arena)
{
    if (path[0] == '/' || (isalpha((unsigned char)path[0]) && path[1] == ':'))
        return NULL;
    char *start = arena_zeroed(arena, base.size + strlen(path) + 2), *end = slice_put(start, base);
    for (struct slice rest = slice_of(path); rest.data;) {
        struct slice name = slice_split(&rest, '/');
        if (slice_is(name, "..")) {
            if (!may_climb || end == start)
                return NULL;
            end = memrchr(start, '/', (size_t)(end - start)) ?: start;
        } else if (name.size && !slice_is(name, ".")) {
            end = mempcpy(end == start ? end : stpcpy(end, "/"), name.data, name.size);
        }
    }
    *end = '\0';
    return start;
}

static bool read_link(struct unpacker *unpacker, struct archive_entry *header, struct bundle_entry *entry)
{
    const char *hard = archive_entry_hardlink(header), *slash = strrchr(entry->path, '/');
    const char *target = decode_name(unpacker, hard ?: archive_entry_symlink(header));
    if (!target)
        return false;
    struct slice base = { entry->path, slash && !hard ? (size_t)(slash - entry->path) : 0 };
    entry->target = resolve(base, target, !hard, unpacker->arena);
    return entry->target || fail(unpacker->error, STATUS_INVALID_PARAMS,
                                 "the link '%.200s' leads outside the source, to '%.200s'", entry->path, target);
}

/* Reads the entry's content, and writes it unless `file` is -1. What a header says of the size is not trusted. */
static bool copy_content(struct unpacker *unpacker, int file, uint64_t *total)
{
    char *block = buffer_reserve(&unpacker->block, BLOCK_SIZE);
    la_ssize_t size;
    for (; (size = archive_read_data(unpacker->archive, block, BLOCK_SIZE)) > 0; *total += (uint64_t)size) {
        if (!bundle_charge(&unpacker->usage, (uint64_t)size, 0, unpacker->error))
            return false;
        if (file >= 0 && !descriptor_write_all(file, (struct slice){ block, (size_t)size }))
            return fail_errno(unpacker->error, "cannot unpack");
    }
    return size == 0 || fail_to_read(unpacker);
}

static bool read_file(struct unpacker *unpacker, mode_t mode, struct bundle_entry *entry)
{
    entry->blob = arena_format(unpacker->arena, "%zu", BUFFER_COUNT(&unpacker->entries, struct bundle_entry));
    DESCRIPTOR_AUTO int file =
        openat(unpacker->bundle->draft->directory, entry->blob, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(unpacker->error, "cannot unpack");
    if (!copy_content(unpacker, file, &entry->size))
        return false;
    /* Windows has no executable bit, so a script is also known by its first line. */
    char start[2];
    bool is_program = mode & 0111 || (pread(file, start, 2, 0) == 2 && memcmp(start, "#!", 2) == 0);
    return fchmod(file, is_program ? 0755 : 0644) == 0 || fail_errno(unpacker->error, "cannot unpack");
}

static bool read_entry(struct unpacker *unpacker, struct archive_entry *header)
{
    const char *name = decode_name(unpacker, archive_entry_pathname(header));
    if (!name || !bundle_charge(&unpacker->usage, 0, 1, unpacker->error) || !actor_sleep(unpacker->bundle->job, 0))
        return false;
    struct bundle_entry entry = { resolve(SLICE(""), name, false, unpacker->arena) };
    if (!entry.path)
        return fail(unpacker->error, STATUS_INVALID_PARAMS, "the path '%.200s' leads outside the source", name);
    mode_t mode = archive_entry_mode(header);
    if (S_ISDIR(mode) || !*entry.path || name[strlen(name) - 1] == '/' || holds_litter(entry.path))
        return copy_content(unpacker, -1, &entry.size);
    bool is_link = S_ISLNK(mode) || archive_entry_hardlink(header);
    if (!is_link && !S_ISREG(mode))
        return fail(unpacker->error, STATUS_INVALID_PARAMS, "'%.200s' is a device, a pipe or a socket", entry.path);
    if (!bundle_check_depth(entry.path, unpacker->error) ||
        !(is_link ? read_link(unpacker, header, &entry) && copy_content(unpacker, -1, &entry.size)
                  : read_file(unpacker, mode, &entry)))
        return false;
    BUFFER_PUSH(&unpacker->entries, entry);
    return true;
}

static bool read_entries(struct unpacker *unpacker)
{
    struct archive_entry *header;
    int result;
    while ((result = archive_read_next_header(unpacker->archive, &header)) == ARCHIVE_OK || result == ARCHIVE_WARN) {
        if (archive_entry_is_encrypted(header))
            return fail(unpacker->error, STATUS_UNSUPPORTED, "the archive is locked with a password");
        if (!read_entry(unpacker, header))
            return false;
    }
    return result == ARCHIVE_EOF || fail_to_read(unpacker);
}

static bool read_markdown(struct unpacker *unpacker, int source)
{
    struct bundle_entry entry = { "SKILL.md", .blob = "0" };
    BUFFER_AUTO struct buffer bytes = { 0 };
    if (lseek(source, 0, SEEK_SET) < 0)
        return fail_to_read(unpacker);
    bool is_read = descriptor_read_all(source, SKILL_FILE_SIZE_MAX, &bytes, unpacker->error);
    struct slice content = buffer_slice(&bytes), text;
    if (slice_starts_with(content, SLICE("PK\3\4")))
        return fail(unpacker->error, STATUS_INVALID_PARAMS, "the ZIP file is cut short or damaged");
    if (!is_read || !unicode_read_file(content, &text, unpacker->arena, unpacker->error))
        return fail_within(unpacker->error, "not a ZIP file, a tar file or Markdown");
    if (!text.data[strspn(text.data, " \t\n")])
        return fail(unpacker->error, STATUS_INVALID_PARAMS, "the file is empty");
    entry.size = text.size;
    BUFFER_PUSH(&unpacker->entries, entry);
    return file_replace(unpacker->bundle->draft->directory, entry.blob, text, unpacker->error);
}

/* Only what libarchive does by itself; for other filters it would run programs. A ZIP file's modes are at its end. */
static struct archive *reader_new(void)
{
    struct archive *archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_zip_seekable(archive);
    archive_read_support_format_tar(archive);
    return archive;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct bundle_entry *)left)->path, ((const struct bundle_entry *)right)->path);
}

bool bundle_unpack(struct bundle *bundle, int source)
{
    LOCALE_AUTO locale_t before = unicode_enter();
    struct unpacker unpacker = { bundle, reader_new(), .arena = &bundle->job->arena, .error = &bundle->job->error };
    bool is_archive = archive_read_open_fd(unpacker.archive, source, BLOCK_SIZE) == ARCHIVE_OK;
    bool is_read = is_archive ? read_entries(&unpacker) : read_markdown(&unpacker, source);
    bundle->count = BUFFER_COUNT(&unpacker.entries, struct bundle_entry);
    bundle->entries = (void *)arena_text(unpacker.arena, buffer_slice(&unpacker.entries));
    qsort(bundle->entries, bundle->count, sizeof *bundle->entries, compare_paths);
    archive_read_free(unpacker.archive);
    buffer_fini(&unpacker.entries);
    buffer_fini(&unpacker.block);
    return is_read;
}

size_t bundle_search(const struct bundle *bundle, const char *path)
{
    size_t low = 0, high = bundle->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(bundle->entries[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
