/* stat, list and read. */
#include <inttypes.h>

#include "common/clock.h"
#include "common/spelling.h"
#include "common/utf8.h"
#include "workspace/jobs/jobs.h"
#include "workspace/store/blob.h"

enum {
    INLINE_SIZE_MAX = 256 * 1024,
};

/* Only the head has versions and times. */
struct located {
    const char *path;
    struct item item;
    struct stamp stamp;
};

const char *entry_type(const char *path, struct item item)
{
    if (!item_is_file(item))
        return item.mode == ITEM_LINK ? "link" : "directory";
    const char *top = strchr(path, '/') ? path : "";
    return path_covers("messages", top)     ? "message"
           : path_covers(".artifacts", top) ? "artifact"
           : path_covers("tables", top)     ? "table"
                                            : "file";
}

static bool emit_entry(struct workspace *workspace, const struct located *at)
{
    struct buffer *out = workspace->result;
    BLOB_AUTO struct blob link = { 0 };
    uint64_t size = 0;
    if ((item_has_blob(at->item) && !blob_size(&workspace->objects, &at->item.id, &size)) ||
        (at->item.mode == ITEM_LINK && !blob_open(&link, &workspace->objects, &at->item.id)))
        return false;
    path_emit(out, "path", at->path);
    emit_spelled(out, "name", slice_of(path_name(at->path)));
    emit_text(out, "type", entry_type(at->path, at->item));
    emit_number(out, "size", size);
    if (at->item.mode == ITEM_PROGRAM)
        emit_boolean(out, "executable", true);
    if (link.objects)
        emit_spelled(out, "target", link.content);
    emit_number_if(out, "version", at->stamp.modified.version);
    if (at->stamp.modified.version && item_has_blob(at->item)) {
        emit_time(out, "createdAt", at->stamp.created.time_ms);
        emit_time(out, "modifiedAt", at->stamp.modified.time_ms);
    }
    return true;
}

static bool locate(struct workspace *workspace, const char *ref, struct located *at)
{
    struct item root;
    bool is_head = !ref || strcmp(ref, "current") == 0;
    return ref_resolve(workspace, ref, &root) && item_at(&workspace->objects, root, at->path, &at->item) &&
           (!is_head || stamp_at(&workspace->objects, workspace->head.stamp, at->path, &at->stamp));
}

bool entry_emit_at(struct workspace *workspace, const char *path)
{
    struct located at = { path };
    return locate(workspace, NULL, &at) && emit_entry(workspace, &at);
}

static bool locate_input(struct workspace *workspace, struct located *at)
{
    const struct inputs *inputs = &workspace->inputs;
    *at = (struct located){ 0 };
    return access_path(workspace, inputs, inputs->path, "path", &at->path) && locate(workspace, inputs->ref, at) &&
           (access_may_see(&workspace->access, at->path, !item_has_blob(at->item)) ||
            access_check_read(workspace, at->path));
}

static bool require_input(struct workspace *workspace, struct located *at)
{
    return locate_input(workspace, at) &&
           (at->item.mode || fail(workspace->error, STATUS_NOT_FOUND, "there is no /%.400s", at->path));
}

static bool run_stat(struct workspace *workspace)
{
    struct located at;
    return require_input(workspace, &at) && emit_entry(workspace, &at);
}

static bool add_row(struct page *page, const struct located *at)
{
    if ((page->start && path_compare(at->path, page->start) < 0) || !page_admit(page, at->path))
        return true;
    emit_open(page->workspace->result, NULL, '{');
    bool added = emit_entry(page->workspace, at);
    emit_close(page->workspace->result, '}');
    return added;
}

static bool list_directory(struct page *page, const struct located *directory, bool is_recursive)
{
    struct workspace *workspace = page->workspace;
    FOLDER_AUTO struct folder folder = { 0 }, stamps = { 0 };
    if (!folder_load(&folder, &workspace->objects, directory->item) ||
        !stamps_load(&stamps, &workspace->objects, &directory->stamp))
        return false;
    for (size_t index = 0; index < folder_count(&folder) && !page->next; index++) {
        const struct folder_entry *entry = folder_at(&folder, index);
        struct located at = { path_join(directory->path, entry->name, &folder.names), entry->item,
                              stamps_find(&stamps, &directory->stamp, entry->name) };
        bool is_passed = page->start && path_compare(at.path, page->start) < 0 && !path_covers(at.path, page->start);
        if (is_passed || !access_may_see(&workspace->access, at.path, item_is_directory(at.item)))
            continue;
        if (!add_row(page, &at) || (is_recursive && item_is_directory(at.item) && !list_directory(page, &at, true)))
            return false;
    }
    return true;
}

bool entries_list(struct page *page, struct workspace *workspace, const char *key, bool is_recursive)
{
    struct located at;
    return locate_input(workspace, &at) && page_open(page, workspace, key) &&
           (item_has_blob(at.item) && !is_recursive ? add_row(page, &at) : list_directory(page, &at, is_recursive)) &&
           page_close(page);
}

static bool run_list(struct workspace *workspace)
{
    struct page page;
    return entries_list(&page, workspace, "entries", workspace->inputs.recursive.value);
}

static bool write_blob(void *blob, int descriptor)
{
    return blob_write_to(blob, descriptor);
}

static bool emit_content(struct workspace *workspace, struct blob *blob)
{
    const struct inputs *inputs = &workspace->inputs;
    BUFFER_AUTO struct buffer bytes = { 0 };
    size_t wants_bytes;
    if (!inputs_choose(inputs->encoding, "encoding", (const char *const[]){ "utf8", "bytes", NULL }, &wants_bytes,
                       workspace->error))
        return false;
    if (blob->size > INLINE_SIZE_MAX && !inputs->offset.given && !inputs->length.given)
        return result_transfer(workspace, "transferId", write_blob, blob);
    if (inputs->length.value > INLINE_SIZE_MAX)
        return fail(workspace->error, STATUS_TOO_LARGE, "length may be at most %d", INLINE_SIZE_MAX);
    uint64_t offset = lesser(inputs->offset.value, blob->size);
    size_t size = lesser(blob->size - offset, number_or(inputs->length, INLINE_SIZE_MAX));
    if (!blob_read(blob, offset, buffer_reserve(&bytes, size), size))
        return false;
    bytes.size = size;
    if (wants_bytes || !utf8_is_valid(buffer_slice(&bytes)))
        emit_base64(workspace->result, "data", buffer_slice(&bytes));
    else
        emit_string(workspace->result, "text", buffer_slice(&bytes));
    return true;
}

static bool run_read(struct workspace *workspace)
{
    BLOB_AUTO struct blob blob = { 0 };
    struct located at;
    return require_input(workspace, &at) &&
           (item_has_blob(at.item) ||
            fail(workspace->error, STATUS_NOT_FOUND, "/%.400s is a directory, not a file", at.path)) &&
           emit_entry(workspace, &at) && blob_open(&blob, &workspace->objects, &at.item.id) &&
           emit_content(workspace, &blob);
}

WORKSPACE_JOB(stat, OPEN_EXISTING)
WORKSPACE_JOB(list, OPEN_EXISTING)
WORKSPACE_JOB(read, OPEN_EXISTING)

const struct actor_method workspace_reading_jobs[] = {
    { "workspace.stat", job_stat },
    { "workspace.list", job_list },
    { "workspace.read", job_read },
    { 0 },
};
