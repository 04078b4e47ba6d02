#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/store/blob.h"
#include "workspace/store/folder.h"
#include "workspace/sync/capture.h"
#include "workspace/sync/fingerprints.h"
#include "workspace/sync/git_traces.h"
#include "workspace/sync/loan.h"

struct reading {
    const struct capture *capture;
    struct fingerprints fingerprints;
    struct buffer path; /* In the workspace. */
    size_t prefix_size;
};

/* One name in a directory. `item` starts as what was there earlier, and ends as what is to be stored. */
struct found {
    int parent;
    const char *name;
    struct stat status;
    struct item item;
};

static bool leave_out(struct reading *reading, struct found *found, const char *reason)
{
    found->item = NO_ITEM;
    return report_notice(reading->capture->report, reading->path.data, reason);
}

static bool leave_as_it_was(struct reading *reading, const char *cause)
{
    ARENA_AUTO struct arena arena = { 0 };
    return report_notice(reading->capture->report, reading->path.data, arena_format(&arena, "not read: %s", cause));
}

static bool leave_unreadable(struct reading *reading, struct found *found)
{
    /* These are the broker's troubles, and would cost every file that follows. */
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return fail_errno(reading->capture->objects->error, "cannot open /%s", reading->path.data);
    if (errno != ENOENT)
        return leave_as_it_was(reading, strerror(errno));
    found->item = NO_ITEM;
    return true;
}

static uint32_t mode_of(const struct stat *status)
{
    return status->st_mode & S_IXUSR ? ITEM_PROGRAM : ITEM_FILE;
}

static bool is_known(struct reading *reading, struct found *found)
{
    git_oid id;
    if (!fingerprints_find(&reading->fingerprints, &found->status, &id) ||
        !(git_oid_equal(&id, &found->item.id) || objects_has(reading->capture->objects, &id)))
        return false;
    fingerprints_note(&reading->fingerprints, &found->status, &id);
    found->item = (struct item){ mode_of(&found->status), id };
    return true;
}

static bool read_file(struct reading *reading, struct found *found)
{
    const struct capture *capture = reading->capture;
    struct error *error = capture->objects->error;
    struct stat *status = &found->status;
    /* By now the name may stand for something else, so only the descriptor is believed. */
    DESCRIPTOR_AUTO int file = openat(found->parent, found->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, status) < 0)
        return leave_unreadable(reading, found);
    uint64_t size = (uint64_t)status->st_size;
    if (!S_ISREG(status->st_mode) || size > BLOB_SIZE_MAX)
        return leave_as_it_was(reading,
                               S_ISREG(status->st_mode) ? "it is larger than 16 GiB" : "it was being replaced");
    bool is_settled = fingerprint_is_settled(status);
    git_oid id;
    if ((size && !report_admit(capture->report, size, error)) || !blob_add_file(capture->objects, file, size, &id))
        return error->status == STATUS_GAP && leave_as_it_was(reading, error->text);
    if (is_settled)
        fingerprints_note(&reading->fingerprints, status, &id);
    report_file(capture->report, size);
    found->item = (struct item){ mode_of(status), id };
    return true;
}

static bool read_link(struct reading *reading, struct found *found)
{
    BUFFER_AUTO struct buffer target = { 0 };
    ssize_t size = readlinkat(found->parent, found->name, buffer_reserve(&target, PATH_MAX), PATH_MAX);
    if (size <= 0)
        return leave_unreadable(reading, found);
    found->item.mode = ITEM_LINK;
    return blob_add_bytes(reading->capture->objects, (struct slice){ target.data, (size_t)size }, &found->item.id);
}

/* An opaque directory has replaced the one below it. */
static bool is_opaque(int directory)
{
    char mark[2];
    return (fgetxattr(directory, "user.overlay.opaque", mark, sizeof mark) == 1 ||
            fgetxattr(directory, "trusted.overlay.opaque", mark, sizeof mark) == 1) &&
           mark[0] == 'y';
}

static bool list_names(struct reading *reading, DIR *listing, struct folder *names)
{
    struct error *error = reading->capture->objects->error;
    for (const char *name; errno = 0, name = listing_next(listing);) {
        if (!report_admit(reading->capture->report, 0, error))
            return false;
        folder_add(names, name, empty_directory);
    }
    /* A list that is cut short would pass for removals. */
    if (errno && errno != ENOENT)
        return fail_errno(error, "cannot list /%s", reading->path.data);
    folder_sort(names);
    return objects_check_wanted(reading->capture->objects);
}

static bool read_entry(struct reading *reading, struct found *found);

static bool read_content(struct reading *reading, DIR *listing, struct item *item)
{
    const struct capture *capture = reading->capture;
    FOLDER_AUTO struct folder earlier = { 0 }, names = { 0 }, result = { 0 };
    bool hides_earlier = capture->is_overlay && is_opaque(dirfd(listing));
    if (!folder_load(&earlier, capture->objects, hides_earlier ? NO_ITEM : *item) ||
        !list_names(reading, listing, &names))
        return false;
    struct item items[2];
    const char *last = "";
    for (const char *name; (name = folders_next((struct folder *[]){ &earlier, &names }, 2, items)); last = name) {
        struct found found = { dirfd(listing), name,
                               .item = items[1].mode || capture->is_overlay ? items[0] : NO_ITEM };
        /* A directory that changes while it is listed may show a name twice. */
        if (strcmp(name, last) == 0)
            continue;
        size_t size = path_enter(&reading->path, name);
        if (items[1].mode && !read_entry(reading, &found))
            return false;
        path_leave(&reading->path, size);
        folder_add(&result, name, found.item);
    }
    return folder_save(&result, capture->objects, item);
}

static bool read_entry(struct reading *reading, struct found *found)
{
    const struct capture *capture = reading->capture;
    const char *path = reading->path.data + reading->prefix_size;
    bool is_wanted = !paths_cover(capture->excluded, path);
    if (is_wanted && fstatat(found->parent, found->name, &found->status, AT_SYMLINK_NOFOLLOW) < 0)
        return leave_unreadable(reading, found);
    if (is_wanted && capture->filter && !capture->filter(capture->context, path, &found->status, &is_wanted))
        return false;
    mode_t mode = found->status.st_mode;
    /* Device 0 is how an overlay marks what was removed. */
    if (!is_wanted || (capture->is_overlay && S_ISCHR(mode) && !found->status.st_rdev)) {
        found->item = NO_ITEM;
        return true;
    }
    const char *fault = path_fault(reading->path.data);
    if (fault || !(S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode)))
        return leave_out(reading, found, fault ?: "a FIFO, socket or device cannot be stored");
    LOAN_AUTO struct loan loan =
        capture->is_sandbox && loan_rights_missing(mode) ? loan_take(found->parent, found->name) : NO_LOAN;
    if (!S_ISDIR(mode))
        return S_ISLNK(mode) ? read_link(reading, found) : is_known(reading, found) || read_file(reading, found);
    LISTING_AUTO DIR *listing = listing_open(found->parent, found->name);
    return listing ? read_content(reading, listing, &found->item) : leave_unreadable(reading, found);
}

bool capture_directory(const struct capture *capture, const char *directory, struct item earlier, struct item *tree)
{
    LOAN_AUTO struct loan loan = capture->is_sandbox ? loan_take(AT_FDCWD, directory) : NO_LOAN;
    LISTING_AUTO DIR *listing = listing_open(AT_FDCWD, directory);
    if (!listing)
        return fail(capture->objects->error, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_FAILED,
                    "cannot read %s on the broker's machine: %s", directory, strerror(errno));
    GIT_TRACES_AUTO struct git_traces traces = { 0 };
    if (capture->has_git)
        git_traces_read(&traces, dirfd(listing));
    git_traces_report(&traces, capture);
    struct reading reading = { capture, .prefix_size = *capture->path ? strlen(capture->path) + 1 : 0 };
    path_enter(&reading.path, capture->path);
    fingerprints_load(&reading.fingerprints, capture->fingerprints);
    *tree = earlier;
    bool captured = read_content(&reading, listing, tree) && objects_flush(capture->objects);
    if (captured)
        fingerprints_save(&reading.fingerprints, capture->fingerprints);
    fingerprints_fini(&reading.fingerprints);
    buffer_fini(&reading.path);
    return captured;
}
