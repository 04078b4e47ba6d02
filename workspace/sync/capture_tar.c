#include <archive.h>
#include <archive_entry.h>

#include "workspace/store/blob.h"
#include "workspace/store/draft.h"
#include "workspace/sync/capture.h"
#include "workspace/sync/git_traces.h"

enum {
    READ_SIZE = 64 * 1024,
    TAR_BLOCK_SIZE = 512,
};

struct unpacking {
    const struct capture *capture;
    struct archive *archive;
    struct draft draft;
    struct git_traces traces;
};

static bool fail_tar(struct archive *archive, struct error *error)
{
    return fail(error, STATUS_INVALID_PARAMS, "cannot read the tar file: %s",
                archive_error_string(archive) ?: "it is cut short");
}

static bool fill_from_member(void *archive, char *out, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        la_ssize_t count = archive_read_data(archive, out + done, size - done);
        if (count <= 0)
            return fail_tar(archive, error);
        done += (size_t)count;
    }
    return true;
}

static bool leads_out(const char *name)
{
    for (struct slice rest = slice_of(name); rest.data;)
        if (slice_is(slice_split(&rest, '/'), ".."))
            return true;
    return false;
}

static bool read_file(struct unpacking *unpacking, struct archive_entry *member, struct item *item)
{
    const struct capture *capture = unpacking->capture;
    uint64_t size = (uint64_t)archive_entry_size(member);
    if (size && !report_admit(capture->report, size, capture->objects->error))
        return false;
    report_file(capture->report, size);
    item->mode = archive_entry_perm(member) & S_IXUSR ? ITEM_PROGRAM : ITEM_FILE;
    return blob_add(capture->objects, (struct blob_source){ fill_from_member, unpacking->archive, size }, &item->id);
}

/* Gives either an item or a fault. */
static bool read_member(struct unpacking *unpacking, struct archive_entry *member, struct item *item,
                        const char **fault)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *twin = archive_entry_hardlink(member);
    struct slice target = slice_of(archive_entry_symlink(member));
    mode_t type = archive_entry_filetype(member);
    if (twin) {
        if (!leads_out(twin) && !draft_peek(&unpacking->draft, path_normalize(slice_of(twin), &arena), item))
            return false;
        *fault = item_has_blob(*item) ? NULL : "it is a hard link to something that was not stored";
    } else if (type == AE_IFDIR) {
        *item = empty_directory;
    } else if (type == AE_IFLNK && target.size && target.size <= PATH_SIZE_MAX) {
        item->mode = ITEM_LINK;
        return blob_add_bytes(unpacking->capture->objects, target, &item->id);
    } else if (type == AE_IFREG && (uint64_t)archive_entry_size(member) <= BLOB_SIZE_MAX) {
        return read_file(unpacking, member, item);
    } else {
        *fault = type == AE_IFREG   ? "not read: it is larger than 16 GiB"
                 : type == AE_IFLNK ? "the link's target is empty or too long"
                                    : "a FIFO, socket or device cannot be stored";
    }
    return true;
}

/* Whether the member's directory was refused already, which takes no further notice. */
static bool is_below_git(const char *path)
{
    for (struct slice rest = slice_of(path); rest.data;)
        if (path_name_is_git(slice_split(&rest, '/')) && rest.data)
            return true;
    return false;
}

static void trace_member(struct unpacking *unpacking, struct archive_entry *member, const char *path)
{
    if (strcmp(path, GIT_HEAD_PATH) == 0)
        archive_read_data(unpacking->archive, unpacking->traces.head, GIT_HEAD_SIZE_MAX);
    else if (archive_entry_filetype(member) == AE_IFREG)
        git_traces_add(&unpacking->traces, path);
}

static bool take_member(struct unpacking *unpacking, struct archive_entry *member, struct buffer *last_refused)
{
    const struct capture *capture = unpacking->capture;
    ARENA_AUTO struct arena arena = { 0 };
    const char *name = archive_entry_pathname(member) ?: "", *path = path_normalize(slice_of(name), &arena);
    const char *whole = path_join(capture->path, path, &arena);
    const char *fault = leads_out(name) ? "its name in the tar file has '..'" : path_fault(whole);
    struct item item = NO_ITEM, there;
    if (capture->has_git)
        trace_member(unpacking, member, path);
    if (paths_cover(capture->excluded, path) ||
        (last_refused->size && is_below_git(path) && path_covers(buffer_text(last_refused), path)))
        return true;
    if (!fault && (!read_member(unpacking, member, &item, &fault) || !draft_peek(&unpacking->draft, path, &there)))
        return false;
    if (!fault && item_is_directory(item) && item_is_directory(there))
        return true;
    if (!fault && *path && draft_put(&unpacking->draft, path, item))
        return true;
    if (!fault && *path && capture->objects->error->status != STATUS_PATH_CONFLICT)
        return false;
    path_leave(last_refused, 0);
    path_enter(last_refused, path);
    return report_notice(capture->report, whole, fault ?: "its place in the tar file is not within a directory");
}

static bool take_members(struct unpacking *unpacking)
{
    struct archive *archive = unpacking->archive;
    struct error *error = unpacking->capture->objects->error;
    BUFFER_AUTO struct buffer last_refused = { 0 };
    struct archive_entry *member;
    int result;
    /* A warning says that a name is not in the locale's character set. Its bytes are kept, which is what is wanted. */
    while ((result = archive_read_next_header(archive, &member)) == ARCHIVE_OK || result == ARCHIVE_WARN)
        if (!objects_check_wanted(unpacking->capture->objects) || !report_admit(unpacking->capture->report, 0, error) ||
            !take_member(unpacking, member, &last_refused))
            return false;
    if (result != ARCHIVE_EOF)
        return fail_tar(archive, error);
    /* libarchive lets a file end between two members, but here the missing ones would pass for removals. */
    return archive_filter_bytes(archive, 0) - archive_read_header_position(archive) >= TAR_BLOCK_SIZE ||
           fail(error, STATUS_INVALID_PARAMS, "cannot read the tar file: it is cut short");
}

bool capture_tar(const struct capture *capture, int descriptor, struct item *tree)
{
    struct unpacking unpacking = { capture, archive_read_new(), DRAFT_OF(capture->objects, *tree) };
    archive_read_support_format_tar(unpacking.archive);
    archive_read_support_filter_gzip(unpacking.archive);
    bool captured = (archive_read_open_fd(unpacking.archive, descriptor, READ_SIZE) == ARCHIVE_OK ||
                     fail_tar(unpacking.archive, capture->objects->error)) &&
                    take_members(&unpacking) && draft_get(&unpacking.draft, "", tree);
    git_traces_report(&unpacking.traces, capture);
    git_traces_fini(&unpacking.traces);
    archive_read_free(unpacking.archive);
    draft_fini(&unpacking.draft);
    return captured;
}
