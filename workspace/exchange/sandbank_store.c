#include "workspace/exchange/sandbank_store.h"

#include "common/encoding.h"
#include "common/spelling.h"
#include "common/utf8.h"
#include "workspace/store/blob.h"
#include "workspace/store/draft.h"

enum {
    LABEL_SIZE_MAX = 1024,
};

static bool add_file(const struct capture *capture, struct draft *draft, const char *path, struct slice content)
{
    struct item there, item = { ITEM_FILE };
    const char *fault = *path ? path_fault(path) : "a file cannot be the root";
    if (fault)
        return report_notice(capture->report, path, fault);
    if (!report_admit(capture->report, 0, capture->objects->error) || !draft_peek(draft, path, &there) ||
        !blob_add_bytes(capture->objects, content, &item.id))
        return false;
    report_file(capture->report, content.size);
    if (!there.mode && draft_put(draft, path, item))
        return true;
    return (there.mode || capture->objects->error->status == STATUS_PATH_CONFLICT) &&
           report_notice(capture->report, path, "left out, since an earlier file is in its way");
}

static bool read_file(const struct capture *capture, struct draft *draft, struct json file)
{
    struct error *error = capture->objects->error;
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer decoded = { 0 };
    struct slice name = spelling_read(scan_get(file, "path"), &arena),
                 data = scan_string(scan_get(file, "data"), &arena);
    struct json encoding = scan_get(file, "encoding");
    bool is_base64 = scan_string_is(encoding, SLICE("base64"));
    if (!name.data || strlen(name.data) != name.size || !data.data ||
        !(is_base64 || !encoding.kind || scan_string_is(encoding, SLICE("text"))))
        return fail(error, STATUS_INVALID_PARAMS, "each file needs a path and data, in the encoding text or base64");
    if (is_base64 && !base64_read(&decoded, data, "data", error))
        return fail_within(error, "%.200s", name.data);
    return add_file(capture, draft, path_normalize(name, &arena), is_base64 ? buffer_slice(&decoded) : data);
}

static bool read_files(const struct capture *capture, struct json holder, struct json log, struct item *tree)
{
    DRAFT_AUTO struct draft draft = DRAFT_OF(capture->objects, empty_directory);
    BUFFER_AUTO struct buffer lines = { 0 };
    struct json files = scan_get(holder, "files");
    if (files.kind != KIND_ARRAY)
        return fail(capture->objects->error, STATUS_INVALID_PARAMS,
                    "this is not a Sandbank store: it has no list of files");
    SCAN_EACH (entry, files)
        if (!read_file(capture, &draft, entry.value))
            return false;
    SCAN_EACH (entry, log) {
        for (size_t at = 0; at < entry.value.text.size; at++)
            if (entry.value.text.data[at] != '\n' && entry.value.text.data[at] != '\r')
                buffer_append_byte(&lines, entry.value.text.data[at]);
        buffer_append_byte(&lines, '\n');
    }
    return (!lines.size || add_file(capture, &draft, ".sandbank/oplog.jsonl", buffer_slice(&lines))) &&
           draft_get(&draft, "", tree);
}

bool sandbank_snapshot_read(const struct capture *capture, struct json snapshot, struct item *tree)
{
    return read_files(capture, snapshot, (struct json){ 0 }, tree);
}

bool sandbank_store_read(const struct capture *capture, struct slice text, struct item *tree,
                         struct buffer *checkpoints, struct arena *arena)
{
    struct json store;
    if (scan_document(utf8_skip_mark(text), &store) != SCAN_FINE)
        return fail(capture->objects->error, STATUS_INVALID_PARAMS, "this is not a Sandbank store: it is not JSON");
    if (!read_files(capture, store, scan_get(store, "opLog"), tree))
        return false;
    SCAN_EACH (entry, scan_get(store, "checkpoints")) {
        struct json about = scan_get(entry.value, "checkpoint"), label = scan_get(about, "label");
        struct sandbank_checkpoint checkpoint = { arena_text(
            arena, slice_head(scan_string(label.kind == KIND_STRING ? label : scan_get(about, "id"), arena),
                              LABEL_SIZE_MAX)) };
        if (!read_files(capture, entry.value, (struct json){ 0 }, &checkpoint.tree))
            return fail_within(capture->objects->error, "checkpoint '%.100s'", checkpoint.label);
        BUFFER_PUSH(checkpoints, checkpoint);
    }
    return true;
}
