/* diff, with patches that `git apply` takes. */
#include "common/spelling.h"
#include "workspace/jobs/jobs.h"
#include "workspace/store/blob.h"

enum {
    PATCH_SIZE_MAX = 2 << 20,
};

/* An absent text stands for a missing file. */
static bool format_patch(const char *path, struct slice old, struct slice new, struct buffer *out, struct error *error)
{
    git_patch *patch = NULL;
    git_buf text = { 0 };
    int result = git_patch_from_buffers(&patch, old.data, old.size, path, new.data, new.size, path, NULL);
    result = result ?: git_patch_to_buf(&text, patch);
    buffer_append_bytes(out, text.ptr, text.size);
    git_buf_dispose(&text);
    git_patch_free(patch);
    return git_succeeded(result, "make a patch", error);
}

/* libgit2 quotes the names as git does, but knows nothing of the modes of buffers. */
static bool add_header(const struct change *change, struct buffer *out, struct error *error)
{
    BUFFER_AUTO struct buffer sample = { 0 };
    if (!format_patch(change->path, SLICE("a"), SLICE("b"), &sample, error))
        return false;
    buffer_format(out, "%.*s\n", (int)strcspn(buffer_text(&sample), "\n"), buffer_text(&sample));
    if (!change->before.mode || !change->after.mode)
        buffer_format(out, "%s file mode %o\n", change->after.mode ? "new" : "deleted",
                      change->after.mode ?: change->before.mode);
    else if (change->before.mode != change->after.mode)
        buffer_format(out, "old mode %o\nnew mode %o\n", change->before.mode, change->after.mode);
    return true;
}

static bool add_patch(struct objects *objects, const struct change *change, struct buffer *out)
{
    BLOB_AUTO struct blob old = { 0 }, new = { 0 };
    BUFFER_AUTO struct buffer whole = { 0 };
    if (!add_header(change, out, objects->error) ||
        (change->before.mode && !blob_open(&old, objects, &change->before.id)) ||
        (change->after.mode && !blob_open(&new, objects, &change->after.id)))
        return false;
    if (git_oid_equal(&change->before.id, &change->after.id))
        return true;
    bool is_text = (!old.objects || blob_is_text(&old)) && (!new.objects || blob_is_text(&new));
    if (is_text && !format_patch(change->path, old.content, new.content, &whole, objects->error))
        return false;
    const char *body = strstr(buffer_text(&whole), "\n--- ");
    if (!is_text || whole.size > PATCH_SIZE_MAX)
        buffer_append_text(out, is_text ? "Files differ too much to show\n" : "Binary files differ\n");
    else if (body && strstr(body, "\n@@ "))
        buffer_append_text(out, body + 1);
    return true;
}

/* To git, a file that becomes a link is a removal and an addition. */
static bool emit_patch(struct workspace *workspace, const struct change *change)
{
    BUFFER_AUTO struct buffer patch = { 0 };
    struct objects *objects = &workspace->objects;
    bool is_split =
        change->before.mode && change->after.mode && item_is_file(change->before) != item_is_file(change->after);
    if (is_split ? !add_patch(objects, &(struct change){ change->path, change->before, NO_ITEM }, &patch) ||
                       !add_patch(objects, &(struct change){ change->path, NO_ITEM, change->after }, &patch)
                 : !add_patch(objects, change, &patch))
        return false;
    emit_spelled(workspace->result, "patch", buffer_slice(&patch));
    return true;
}

static bool emit_size(struct workspace *workspace, const char *key, struct item item)
{
    uint64_t size;
    if (!item_has_blob(item) || !blob_size(&workspace->objects, &item.id, &size))
        return !item_has_blob(item);
    emit_number(workspace->result, key, size);
    return true;
}

static bool emit_change(struct workspace *workspace, const struct change *change)
{
    struct buffer *out = workspace->result;
    struct item shown = change->after.mode ? change->after : change->before;
    emit_open(out, NULL, '{');
    path_emit(out, "path", change->path);
    emit_text(out, "kind", !change->before.mode ? "added" : change->after.mode ? "modified" : "removed");
    emit_text(out, "type", entry_type(change->path, shown));
    bool emitted = emit_size(workspace, "oldSize", change->before) && emit_size(workspace, "newSize", change->after) &&
                   (!workspace->inputs.patch.value || item_is_directory(shown) || emit_patch(workspace, change));
    emit_close(out, '}');
    return emitted;
}

/* A directory shows through its content, unless it has none. */
static struct item leaf_of(struct item item, struct item other)
{
    return item_has_blob(item) || (item_equals(item, empty_directory) && !other.mode) ? item : NO_ITEM;
}

static enum walk_step add_change(void *context, const struct change *change)
{
    struct page *page = context;
    const struct access *access = &page->workspace->access;
    struct change leaf = { change->path, leaf_of(change->before, change->after),
                           leaf_of(change->after, change->before) };
    if (!access_may_see(access, change->path, true))
        return WALK_SKIP;
    if ((!leaf.before.mode && !leaf.after.mode) || !access_may_read(access, change->path))
        return WALK_ENTER;
    return page_admit(page, change->path) ? walk_enter_if(emit_change(page->workspace, &leaf)) : WALK_STOP;
}

static bool resolve_side(struct workspace *workspace, struct json string, const char *key, const char *path,
                         struct item *item)
{
    const char *ref = string.kind
                          ? scan_text(string.kind == KIND_OBJECT ? scan_get(string, "ref") : string, workspace->arena)
                          : "current";
    emit_text(workspace->result, key, ref);
    return ref_resolve(workspace, ref, item) && item_at(&workspace->objects, *item, path, item);
}

static bool run_diff(struct workspace *workspace)
{
    const struct inputs *inputs = &workspace->inputs;
    struct change top;
    struct page page;
    if (!inputs->from.kind)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "Missing from");
    return access_path(workspace, inputs, inputs->path, "path", &top.path) &&
           resolve_side(workspace, inputs->from, "from", top.path, &top.before) &&
           resolve_side(workspace, inputs->to, "to", top.path, &top.after) && page_open(&page, workspace, "entries") &&
           changes_walk(&(struct walk){ &workspace->objects, add_change, &page, page.start }, top) && page_close(&page);
}

WORKSPACE_JOB(diff, OPEN_EXISTING)

const struct actor_method workspace_diff_jobs[] = { { "workspace.diff", job_diff }, { 0 } };
