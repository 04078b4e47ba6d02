#include <fcntl.h>

#include "common/file.h"
#include "common/transfer.h"
#include "workspace/jobs/jobs.h"

bool page_open(struct page *page, struct workspace *workspace, const char *key)
{
    *page = (struct page){ workspace };
    emit_open(workspace->result, key, '[');
    if (!number_or(workspace->inputs.limit, 1))
        return fail(workspace->error, STATUS_INVALID_PARAMS, "limit must be more than 0");
    return !workspace->inputs.start.kind || workspace_path(workspace, workspace->inputs.start, "start", &page->start);
}

bool page_admit(struct page *page, const char *path)
{
    struct workspace *workspace = page->workspace;
    if (page->count >= number_or(workspace->inputs.limit, PAGE_ROWS_DEFAULT) || workspace->result->size > PAGE_SIZE_MAX)
        page->next = arena_text(workspace->arena, slice_of(path));
    page->count += !page->next;
    return !page->next;
}

bool page_close(struct page *page)
{
    emit_close(page->workspace->result, ']');
    if (page->next)
        path_emit(page->workspace->result, "next", page->next);
    return true;
}

bool result_transfer(struct workspace *workspace, const char *key, bool (*write)(void *context, int descriptor),
                     void *context)
{
    const char *id = transfer_new_id(workspace->arena);
    DESCRIPTOR_AUTO int file = transfer_open(workspace->job, id, O_WRONLY | O_CREAT, workspace->error);
    emit_text(workspace->result, key, id);
    if (file >= 0 && write(context, file))
        return true;
    transfer_remove(workspace->job, id);
    return false;
}

static void emit_members(struct buffer *out, struct json object)
{
    if (object.kind == KIND_OBJECT)
        emit_raw(out, NULL, (struct slice){ object.text.data + 1, object.text.size - 2 });
}

bool branch_report(struct workspace *workspace, const struct branch *branch)
{
    branch_emit(branch, workspace->result);
    emit_members(workspace->result, branch->saved);
    emit_members(workspace->result, branch->outcome);
    return true;
}
