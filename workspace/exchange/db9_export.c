#include "workspace/exchange/db9_export.h"

#include "common/utf8.h"
#include "workspace/store/blob.h"
#include "workspace/store/changes.h"

struct writer {
    const struct fs9 *fs9;
    const char *path;
    uint64_t offset;
};

const char *db9_fault(const struct change *change)
{
    if (!item_is_file(change->after) && !item_is_directory(change->after))
        return "left out, since db9 keeps no links or submodules";
    if (!utf8_is_valid(slice_of(change->path)) || strchr(change->path, '\\'))
        return "left out, since Sandbank cannot name a path that has a backslash or is not UTF-8";
    return NULL;
}

static bool write_piece(void *context, struct slice piece, struct error *error)
{
    struct writer *writer = context;
    uint64_t offset = writer->offset;
    writer->offset += piece.size;
    return fs9_write(writer->fs9, writer->path, offset, piece);
}

static bool write_file(const struct fs9 *fs9, const struct change *change)
{
    struct report *report = &fs9->workspace->report;
    struct writer writer = { fs9, change->path };
    BLOB_AUTO struct blob blob = { 0 };
    if (!blob_open(&blob, &fs9->workspace->objects, &change->after.id))
        return false;
    if (blob.size > FS9_FILE_SIZE_MAX)
        return report_notice(report, change->path, "left out, since a file in db9 may have 100 MiB");
    if (change->after.mode == ITEM_PROGRAM)
        report_notice(report, change->path, "written, but db9 keeps no executable bit");
    report_file(report, blob.size);
    return blob.size ? blob_pour(&blob, write_piece, &writer) : fs9_write(fs9, change->path, 0, SLICE(""));
}

static enum walk_step write_item(void *context, const struct change *change)
{
    const struct fs9 *fs9 = context;
    const char *fault = db9_fault(change);
    if (fault)
        report_notice(&fs9->workspace->report, change->path, fault);
    /* db9's log may have grown since it was imported, so it is added to and never replaced. */
    if (fault || strcmp(change->path, SANDBANK_LOG) == 0)
        return WALK_SKIP;
    return walk_enter_if(item_is_directory(change->after) ? fs9_make_directory(fs9, change->path)
                                                          : write_file(fs9, change));
}

/* Removes what `tree` lacks, or has as something else. Sandbank's own records stay. */
static bool clear_directory(const struct fs9 *fs9, struct item tree, const char *directory, bool replaces)
{
    struct workspace *workspace = fs9->workspace;
    BUFFER_AUTO struct buffer entries = { 0 };
    bool is_going = fs9_list(fs9, directory, &entries);
    if (is_going && entries.size && !replaces)
        return fail(workspace->error, STATUS_ALREADY_EXISTS,
                    "service '%s' has files already; --force replaces them, and removes those that the workspace lacks",
                    fs9->service);
    for (size_t index = 0; is_going && index < BUFFER_COUNT(&entries, struct fs9_entry); index++) {
        const struct fs9_entry *entry = &BUFFER_ITEMS(&entries, struct fs9_entry)[index];
        struct item item;
        /* What an import leaves out is missing from the workspace by nobody's choice. */
        if (strcmp(entry->path, SANDBANK_DIRECTORY) == 0 || path_fault(entry->path) ||
            !(entry->is_file || entry->is_directory) || entry->size > FS9_FILE_SIZE_MAX)
            continue;
        if (!item_at(&workspace->objects, tree, entry->path, &item))
            return false;
        if (entry->is_directory && item_is_directory(item))
            is_going = clear_directory(fs9, tree, entry->path, true);
        else if (entry->is_directory || !item_is_file(item))
            is_going = fs9_remove(fs9, entry->path) &&
                       report_notice(&workspace->report, entry->path, "removed from db9, as the workspace lacks it");
    }
    return is_going;
}

bool db9_workspace_write(const struct fs9 *fs9, struct item tree, bool replaces)
{
    return clear_directory(fs9, tree, "", replaces) &&
           changes_walk(&(struct walk){ &fs9->workspace->objects, write_item, (void *)fs9 },
                        (struct change){ "", NO_ITEM, tree }) &&
           fs9_make_directory(fs9, SANDBANK_DIRECTORY) && db9_write_checkpoints(fs9, tree) && db9_write_log(fs9, tree);
}
