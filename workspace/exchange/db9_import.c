#include "common/utf8.h"
#include "workspace/exchange/db9_workspace.h"
#include "workspace/state/branch.h"
#include "workspace/store/blob.h"
#include "workspace/store/draft.h"

enum {
    LABEL_SIZE_MAX = 700,
};

struct reader {
    const struct fs9 *fs9;
    const struct capture *capture;
    struct draft draft;
    struct words checkpoint_files;
};

static bool read_file(struct reader *reader, const struct fs9_entry *entry)
{
    const struct capture *capture = reader->capture;
    BUFFER_AUTO struct buffer content = { 0 };
    struct item item = { ITEM_FILE };
    if (entry->size > FS9_FILE_SIZE_MAX)
        return report_notice(capture->report, entry->path, "left out, since SQL cannot read a file of over 100 MiB");
    if (!fs9_read(reader->fs9, entry->path, 0, entry->size, &content) ||
        !blob_add_bytes(capture->objects, buffer_slice(&content), &item.id))
        return false;
    report_file(capture->report, content.size);
    if (path_covers(SANDBANK_CHECKPOINTS, entry->path))
        words_add(&reader->checkpoint_files, entry->path, reader->fs9->workspace->arena);
    return draft_put(&reader->draft, entry->path, item);
}

static bool read_directory(struct reader *reader, const char *directory)
{
    struct report *report = reader->capture->report;
    BUFFER_AUTO struct buffer entries = { 0 };
    bool is_going = fs9_list(reader->fs9, directory, &entries);
    for (size_t index = 0; is_going && index < BUFFER_COUNT(&entries, struct fs9_entry); index++) {
        const struct fs9_entry *entry = &BUFFER_ITEMS(&entries, struct fs9_entry)[index];
        const char *fault = entry->is_file || entry->is_directory ? path_fault(entry->path)
                                                                  : "left out: neither a file nor a directory";
        is_going = report_admit(report, entry->size, reader->fs9->workspace->error) &&
                   (fault            ? report_notice(report, entry->path, fault)
                    : entry->is_file ? read_file(reader, entry)
                                     : draft_put(&reader->draft, entry->path, empty_directory) &&
                                           read_directory(reader, entry->path));
    }
    return is_going;
}

/* As Sandbank makes one directory's name of it. */
static const char *segment_of(struct slice text, struct arena *arena)
{
    char *slashed = arena_text(arena, text);
    BUFFER_AUTO struct buffer name = { 0 };
    for (char *rest, *part = strtok_r(slashed, "/\\", &rest); part; part = strtok_r(NULL, "/\\", &rest))
        buffer_format(&name, "%s%s", name.size ? "_" : "", part);
    return name.size ? arena_text(arena, buffer_slice(&name)) : "unknown";
}

/* The one directory that a checkpoint labelled "agent:A:run:R:before" holds; NULL for any other label. */
static const char *narrowed_to(struct slice label, struct arena *arena)
{
    struct slice parts[5];
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        parts[index] = slice_split(&label, ':');
    if (label.data || !slice_is(parts[0], "agent") || !parts[1].size || !slice_is(parts[2], "run") || !parts[3].size ||
        !slice_is(parts[4], "before"))
        return NULL;
    return path_normalize(
        slice_of(arena_format(arena, "agents/%s/runs/%s", segment_of(parts[1], arena), segment_of(parts[3], arena))),
        arena);
}

/* What a checkpoint does not cover is as it is now, so that a rollback to it deletes none of that. */
static bool build_checkpoint(const struct reader *reader, struct json snapshot, struct item now, struct item *tree)
{
    const struct capture *capture = reader->capture;
    struct arena *arena = reader->fs9->workspace->arena;
    const char *part = narrowed_to(scan_string(scan_get(scan_get(snapshot, "checkpoint"), "label"), arena), arena);
    struct item held;
    struct words kept = { 0 };
    if (!sandbank_snapshot_read(capture, snapshot, &held))
        return false;
    words_add(&kept, part ?: SANDBANK_CHECKPOINTS, arena);
    *tree = part ? now : held;
    return item_restore(capture->objects, tree, kept, part ? held : now);
}

static bool has_label(struct json checkpoints, const char *label)
{
    SCAN_EACH (entry, checkpoints)
        if (scan_string_is(scan_get(entry.value, "label"), slice_of(label)))
            return true;
    return false;
}

static const char *label_of(struct json about, struct arena *arena)
{
    struct slice given = slice_head(scan_string(scan_get(about, "label"), arena), LABEL_SIZE_MAX);
    while (given.size && !utf8_is_valid(given))
        given.size--;
    return arena_format(arena, "%.*s%s" SANDBANK_CHECKPOINT_MARK "%.200s]", SLICE_ARGS(given), given.size ? " " : "",
                        scan_text(scan_get(about, "id"), arena));
}

static bool read_checkpoint(const struct reader *reader, const char *path, struct item now, struct json known,
                            struct buffer *checkpoints)
{
    struct workspace *workspace = reader->fs9->workspace;
    BUFFER_AUTO struct buffer text = { 0 };
    struct json snapshot;
    struct item file;
    if (!item_at(&workspace->objects, now, path, &file) || !blob_read_all(&workspace->objects, &file.id, &text))
        return false;
    bool is_known_format =
        scan_document(buffer_slice(&text), &snapshot) == SCAN_FINE && scan_number(scan_get(snapshot, "version")) == 1;
    struct sandbank_checkpoint checkpoint = { label_of(scan_get(snapshot, "checkpoint"), workspace->arena) };
    if (is_known_format && has_label(known, checkpoint.label))
        return true;
    if (!is_known_format || !build_checkpoint(reader, snapshot, now, &checkpoint.tree))
        return (!is_known_format || workspace->error->status == STATUS_INVALID_PARAMS) &&
               report_notice(&workspace->report, path, "kept only as a file, since it is no checkpoint of version 1");
    BUFFER_PUSH(checkpoints, checkpoint);
    return true;
}

bool db9_workspace_read(const struct fs9 *fs9, const struct capture *capture, struct item *tree,
                        struct buffer *checkpoints)
{
    struct reader reader = { fs9, capture, DRAFT_OF(capture->objects, empty_directory) };
    struct json known;
    bool is_going = read_directory(&reader, "") && draft_get(&reader.draft, "", tree) &&
                    workspace_get_all(fs9->workspace, CHECKPOINT_PREFIX, &known);
    draft_fini(&reader.draft);
    /* Their names start with their times. */
    words_sort(reader.checkpoint_files);
    for (size_t index = 0; is_going && index < reader.checkpoint_files.count; index++)
        is_going = read_checkpoint(&reader, reader.checkpoint_files.items[index], *tree, known, checkpoints);
    return is_going;
}
