/* Shoal's checkpoints and log, in Sandbank's formats. Their ids are derived, so a second export adds none twice. */
#include <inttypes.h>

#include "common/table.h"
#include "common/utf8.h"
#include "workspace/exchange/db9_export.h"
#include "workspace/state/branch.h"
#include "workspace/store/blob.h"

enum {
    LOG_PAGE_ROWS = 1000,
};

struct snapshot {
    struct objects *objects;
    struct buffer text;
    const char *obstacle;
    struct arena *arena;
};

/* Unique among the workspaces that may be exported to one database. */
static const char *id_for(struct workspace *workspace, const char *kind, uint64_t number)
{
    return arena_format(workspace->arena, "%s_shoal_%.8s_%08" PRIu64, kind, strchr(workspace->space, '.') + 1, number);
}

static enum walk_step add_to_snapshot(void *context, const struct change *change)
{
    struct snapshot *snapshot = context;
    BUFFER_AUTO struct buffer content = { 0 };
    uint64_t size;
    if (db9_fault(change) || path_covers(SANDBANK_CHECKPOINTS, change->path))
        return WALK_SKIP;
    if (item_is_directory(change->after))
        return WALK_ENTER;
    if (!blob_size(snapshot->objects, &change->after.id, &size))
        return WALK_FAIL;
    bool fits = snapshot->text.size + size <= FS9_FILE_SIZE_MAX / 2;
    if (fits && !blob_read_all(snapshot->objects, &change->after.id, &content))
        return WALK_FAIL;
    if (!fits || !utf8_is_valid(buffer_slice(&content)) || memchr(buffer_slice(&content).data, '\0', content.size)) {
        snapshot->obstacle =
            fits ? arena_format(snapshot->arena, "/%.300s is not text", change->path) : "it has over 50 MiB";
        return WALK_STOP;
    }
    emit_open(&snapshot->text, NULL, '{');
    emit_text(&snapshot->text, "path", arena_format(snapshot->arena, "/%s", change->path));
    emit_string(&snapshot->text, "data", buffer_slice(&content));
    emit_close(&snapshot->text, '}');
    return WALK_SKIP;
}

static void open_snapshot(struct buffer *out, const char *id, struct json record, struct arena *arena)
{
    emit_open(out, NULL, '{');
    emit_number(out, "version", 1);
    emit_open(out, "checkpoint", '{');
    emit_text(out, "id", id);
    emit_text(out, "ref", arena_format(arena, "db9-checkpoint:%s", id));
    emit_string_if(out, "label", scan_string(scan_get(record, "label"), arena));
    emit_raw(out, "createdAt", scan_get(record, "createdAt").text);
    emit_close(out, '}');
    emit_open(out, "files", '[');
}

/* Sandbank's rollback deletes whatever a checkpoint lacks, so one is written whole or not at all. */
static bool write_checkpoint(const struct fs9 *fs9, struct json record)
{
    struct workspace *workspace = fs9->workspace;
    ARENA_AUTO struct arena arena = { 0 };
    const char *own_id = scan_text(scan_get(record, "id"), &arena),
               *id = id_for(workspace, "checkpoint", strtoull(own_id + strcspn(own_id, "0123456789"), NULL, 10)),
               *path = arena_format(&arena, SANDBANK_CHECKPOINTS "/%s.json", id);
    struct snapshot snapshot = { &workspace->objects, .arena = &arena };
    open_snapshot(&snapshot.text, id, record, &arena);
    bool is_done = changes_walk(&(struct walk){ &workspace->objects, add_to_snapshot, &snapshot },
                                (struct change){ "", NO_ITEM, tree_of(record, "tree") });
    buffer_append_text(&snapshot.text, "]}");
    if (is_done && snapshot.obstacle)
        report_notice(&workspace->report, SANDBANK_CHECKPOINTS,
                      arena_format(&arena, "%s is left out, since Sandbank's format cannot hold it: %s", own_id,
                                   snapshot.obstacle));
    else if (is_done)
        is_done =
            fs9_make_directory(fs9, SANDBANK_CHECKPOINTS) && fs9_write(fs9, path, 0, buffer_slice(&snapshot.text));
    buffer_fini(&snapshot.text);
    return is_done;
}

/* One that came from db9 goes back as the file that it was made from. */
static bool find_original(struct workspace *workspace, struct json record, struct item tree, struct item *original)
{
    const char *mark = strstr(scan_text(scan_get(record, "label"), workspace->arena), SANDBANK_CHECKPOINT_MARK);
    const char *id = mark ? mark + strlen(SANDBANK_CHECKPOINT_MARK) : "";
    return item_at(&workspace->objects, tree,
                   arena_format(workspace->arena, SANDBANK_CHECKPOINTS "/%.*s.json", (int)strcspn(id, "]/"), id),
                   original);
}

bool db9_write_checkpoints(const struct fs9 *fs9, struct item tree)
{
    struct workspace *workspace = fs9->workspace;
    struct json records;
    size_t automatic_count = 0;
    if (!workspace_get_all(workspace, CHECKPOINT_PREFIX, &records))
        return false;
    SCAN_EACH (entry, records) {
        struct item original;
        if (scan_is_true(scan_get(entry.value, "automatic")))
            automatic_count++;
        else if (!find_original(workspace, entry.value, tree, &original) ||
                 (!original.mode && !write_checkpoint(fs9, entry.value)))
            return false;
    }
    return !automatic_count ||
           report_notice(&workspace->report, SANDBANK_CHECKPOINTS,
                         arena_format(workspace->arena, "%zu automatic checkpoints are left out", automatic_count));
}

static void add_entry(struct workspace *workspace, uint64_t seq, struct json entry, struct buffer *lines)
{
    BUFFER_AUTO struct buffer line = { 0 };
    emit_open(&line, NULL, '{');
    emit_text(&line, "id", id_for(workspace, "op", seq));
    if (!scan_get(entry, "action").kind)
        emit_text(&line, "action",
                  arena_format(workspace->arena, "workspace.%s", scan_text(scan_get(entry, "type"), workspace->arena)));
    SCAN_EACH (member, entry)
        buffer_format(&line, ",%.*s:%.*s", SLICE_ARGS(member.key.text), SLICE_ARGS(member.value.text));
    for (size_t at = 0; at < line.size; at++)
        if (line.data[at] != '\n' && line.data[at] != '\r')
            buffer_append_byte(lines, line.data[at]);
    buffer_append_text(lines, "}\n");
}

static bool add_own_log(struct workspace *workspace, struct buffer *lines)
{
    for (struct number after = { 0 }; after.value < workspace->head.seq;) {
        struct json page;
        if (!workspace_read_log(workspace, after, LOG_PAGE_ROWS, 0, &page))
            return false;
        if (!scan_count(scan_get(page, "messages")))
            break;
        SCAN_EACH (message, scan_get(page, "messages")) {
            uint64_t seq = scan_number(scan_get(message.value, "seq"));
            if (!after.given && seq > 1)
                report_notice(&workspace->report, SANDBANK_LOG, "Shoal no longer has the oldest entries of its log");
            add_entry(workspace, seq, scan_get(message.value, "payload"), lines);
            after = (struct number){ seq, true };
        }
    }
    return true;
}

static bool read_their_log(const struct fs9 *fs9, struct buffer *text)
{
    BUFFER_AUTO struct buffer entries = { 0 };
    if (!fs9_list(fs9, SANDBANK_DIRECTORY, &entries))
        return false;
    for (size_t index = 0; index < BUFFER_COUNT(&entries, struct fs9_entry); index++) {
        const struct fs9_entry *entry = &BUFFER_ITEMS(&entries, struct fs9_entry)[index];
        if (strcmp(entry->path, SANDBANK_LOG) == 0)
            return fs9_read(fs9, entry->path, 0, entry->size, text);
    }
    return true;
}

static void add_missing_lines(struct slice theirs, struct slice ours, struct buffer *missing)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct table seen;
    table_init(&seen);
    if (theirs.size && theirs.data[theirs.size - 1] != '\n')
        buffer_append_byte(missing, '\n');
    for (int pass = 0; pass < 2; pass++)
        for (struct slice rest = pass ? ours : theirs; rest.size;) {
            struct slice line = slice_split(&rest, '\n');
            if (table_find(&seen, line))
                continue;
            table_insert(&seen, arena_zeroed(&arena, sizeof(struct table_entry)), line);
            if (pass)
                buffer_format(missing, "%.*s\n", SLICE_ARGS(line));
        }
    table_fini(&seen);
}

bool db9_write_log(const struct fs9 *fs9, struct item tree)
{
    struct workspace *workspace = fs9->workspace;
    BUFFER_AUTO struct buffer theirs = { 0 }, ours = { 0 }, missing = { 0 };
    struct item imported;
    if (!read_their_log(fs9, &theirs) || !item_at(&workspace->objects, tree, SANDBANK_LOG, &imported) ||
        (item_is_file(imported) && !blob_read_all(&workspace->objects, &imported.id, &ours)))
        return false;
    if (ours.size && ours.data[ours.size - 1] != '\n')
        buffer_append_byte(&ours, '\n');
    if (!add_own_log(workspace, &ours))
        return false;
    add_missing_lines(buffer_slice(&theirs), buffer_slice(&ours), &missing);
    return !missing.size || fs9_write(fs9, SANDBANK_LOG, theirs.size, buffer_slice(&missing));
}
