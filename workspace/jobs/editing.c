/* write, append, mkdir, remove and move, each of which is a transaction of one. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/encoding.h"
#include "common/file.h"
#include "common/spelling.h"
#include "common/transfer.h"
#include "workspace/jobs/jobs.h"
#include "workspace/store/blob.h"
#include "workspace/store/draft.h"

enum {
    OPERATIONS_MAX = 1000,
};

enum verb {
    VERB_WRITE,
    VERB_APPEND,
    VERB_MKDIR,
    VERB_REMOVE,
    VERB_MOVE,
    VERB_CHECK,
};

static const char *const verb_names[] = { "write", "append", "mkdir", "remove", "move", "check", NULL };

struct edit {
    struct inputs inputs;
    size_t verb, is_link;
    const char *path, *target;
    git_oid content;
};

struct edits {
    struct edit *items;
    size_t count;
    bool is_transaction;
};

static bool store_transfer(struct workspace *workspace, struct edit *edit)
{
    DESCRIPTOR_AUTO int file = transfer_open(workspace->job, edit->inputs.transfer_id, O_RDONLY, workspace->error);
    off_t size = file < 0 ? -1 : lseek(file, 0, SEEK_END);
    return size >= 0 && lseek(file, 0, SEEK_SET) == 0 &&
           blob_add_file(&workspace->objects, file, (uint64_t)size, &edit->content);
}

static bool store_content(struct workspace *workspace, struct edit *edit)
{
    const struct inputs *inputs = &edit->inputs;
    BUFFER_AUTO struct buffer decoded = { 0 };
    if ((inputs->text.kind == KIND_STRING) + !!inputs->data.data + !!inputs->transfer_id != 1)
        return fail(workspace->error, STATUS_INVALID_PARAMS,
                    "give one of text (a string), data (base64) and transferId");
    if (!inputs_choose(inputs->type, "type", (const char *const[]){ "file", "link", NULL }, &edit->is_link,
                       workspace->error) ||
        (inputs->data.data && !base64_read(&decoded, inputs->data, "data", workspace->error)))
        return false;
    struct slice bytes =
        inputs->text.kind == KIND_STRING ? spelling_read(inputs->text, workspace->arena) : buffer_slice(&decoded);
    if (edit->is_link && (edit->verb == VERB_APPEND || !bytes.size || bytes.size > PATH_SIZE_MAX ||
                          memchr(bytes.data, '\0', bytes.size)))
        return fail(workspace->error, STATUS_INVALID_PARAMS, "a link is written whole, as 1 to %d bytes without NUL",
                    PATH_SIZE_MAX);
    return inputs->transfer_id ? store_transfer(workspace, edit)
                               : blob_add_bytes(&workspace->objects, bytes, &edit->content);
}

static bool read_path(struct workspace *workspace, const struct edit *edit, struct json string, const char *what,
                      const char **path)
{
    if (!string.kind)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "Missing %s", what);
    if (!access_path(workspace, &edit->inputs, string, what, path))
        return false;
    if (edit->verb == VERB_CHECK)
        return access_check_read(workspace, *path);
    bool is_root = !slice_of(*path).size;
    return (!is_root || edit->verb == VERB_REMOVE || edit->verb == VERB_MKDIR ||
            fail(workspace->error, STATUS_INVALID_PARAMS, "%s must not be the root", what)) &&
           access_check_write(workspace, *path);
}

/* Content is stored before the head is held, since it may be gigabytes. */
static bool prepare(struct workspace *workspace, struct edit *edit)
{
    const struct inputs *inputs = &edit->inputs;
    if (edit->verb == VERB_MOVE)
        return read_path(workspace, edit, inputs->from, "from", &edit->path) &&
               read_path(workspace, edit, inputs->to, "to", &edit->target);
    if (edit->verb == VERB_CHECK && !inputs->if_match.given)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "Missing ifMatch");
    return read_path(workspace, edit, inputs->path, "path", &edit->path) &&
           (edit->verb > VERB_APPEND || store_content(workspace, edit));
}

static bool check_version(struct workspace *workspace, const struct edit *edit)
{
    struct item item;
    struct stamp stamp;
    if (!edit->inputs.if_match.given)
        return true;
    if (!item_at(&workspace->objects, workspace->head.tree, edit->path, &item) ||
        !stamp_at(&workspace->objects, workspace->head.stamp, edit->path, &stamp))
        return false;
    uint64_t version = item.mode ? stamp.modified.version : 0;
    return version == edit->inputs.if_match.value ||
           fail(workspace->error, STATUS_VERSION_CONFLICT, "/%.400s is at version %" PRIu64 "%s, not %" PRIu64,
                edit->path, version, version ? "" : " (absent)", edit->inputs.if_match.value);
}

static bool fail_at(struct draft *draft, enum status status, const char *path, const char *what)
{
    return fail(draft->objects->error, status, "/%.400s %s", path, what);
}

static bool apply_write(struct draft *draft, const struct edit *edit, struct item there)
{
    bool is_program = number_or(edit->inputs.executable, there.mode == ITEM_PROGRAM);
    struct item item = { edit->is_link ? ITEM_LINK : is_program ? ITEM_PROGRAM : ITEM_FILE, edit->content };
    bool appends = edit->verb == VERB_APPEND && there.mode;
    if (item_is_directory(there) || (appends && !item_is_file(there)))
        return fail_at(draft, STATUS_PATH_CONFLICT, edit->path,
                       item_is_directory(there) ? "is a directory" : "is a link");
    return (!appends || blob_add_joined(draft->objects, &there.id, &edit->content, &item.id)) &&
           draft_put(draft, edit->path, item);
}

static bool apply_mkdir(struct draft *draft, const struct edit *edit, struct item there)
{
    if (!there.mode)
        return draft_put(draft, edit->path, empty_directory);
    return item_is_directory(there) ||
           fail_at(draft, STATUS_ALREADY_EXISTS, edit->path, "exists, and is not a directory");
}

static bool apply_remove(struct draft *draft, const struct edit *edit, struct item there)
{
    if (!there.mode)
        return edit->inputs.missing_ok.value || fail_at(draft, STATUS_NOT_FOUND, edit->path, "does not exist");
    if (item_is_directory(there) && !item_equals(there, empty_directory) && !edit->inputs.recursive.value)
        return fail_at(draft, STATUS_PATH_CONFLICT, edit->path, "is a directory with content; that takes recursive");
    return draft_put(draft, edit->path, NO_ITEM);
}

static bool apply_move(struct draft *draft, const struct edit *edit, struct item there)
{
    struct item at_target;
    if (!there.mode)
        return fail_at(draft, STATUS_NOT_FOUND, edit->path, "does not exist");
    if (strcmp(edit->path, edit->target) == 0)
        return true;
    if (path_covers(edit->path, edit->target))
        return fail_at(draft, STATUS_PATH_CONFLICT, edit->path, "cannot be moved into itself");
    if (!draft_peek(draft, edit->target, &at_target))
        return false;
    if (at_target.mode && !edit->inputs.overwrite.value)
        return fail_at(draft, STATUS_ALREADY_EXISTS, edit->target, "exists; replacing it takes overwrite");
    return changes_check_fit(draft->objects, edit->target, there) && draft_put(draft, edit->path, NO_ITEM) &&
           draft_put(draft, edit->target, there);
}

static bool apply(struct draft *draft, const struct edit *edit)
{
    static bool (*const appliers[])(struct draft * draft, const struct edit *edit,
                                    struct item there) = { apply_write, apply_write, apply_mkdir, apply_remove,
                                                           apply_move };
    struct item there;
    return edit->verb == VERB_CHECK ||
           (draft_get(draft, edit->path, &there) && appliers[edit->verb](draft, edit, there));
}

static bool fail_in(struct workspace *workspace, const struct edits *edits, size_t index)
{
    return edits->is_transaction && fail_within(workspace->error, "operation %zu", index + 1);
}

static bool plan_edits(struct workspace *workspace, struct update *update, void *context)
{
    const struct edits *edits = context;
    DRAFT_AUTO struct draft draft = DRAFT_OF(&workspace->objects, update->tree);
    for (size_t index = 0; index < edits->count; index++)
        if (!check_version(workspace, &edits->items[index]) || !apply(&draft, &edits->items[index]))
            return fail_in(workspace, edits, index);
    if (!draft_get(&draft, "", &update->tree))
        return false;
    update->type = edits->is_transaction ? "transaction" : verb_names[edits->items->verb];
    emit_string_if(&update->entry, "label", slice_of(workspace->inputs.label));
    if (edits->is_transaction)
        return update_list_paths(workspace, update);
    path_emit(&update->entry, "path", edits->items->path);
    if (edits->items->target)
        path_emit(&update->entry, "targetPath", edits->items->target);
    return true;
}

static bool commit_edits(struct workspace *workspace, struct edits edits)
{
    for (size_t index = 0; index < edits.count; index++)
        if (!prepare(workspace, &edits.items[index]))
            return fail_in(workspace, &edits, index);
    if (!workspace_update(workspace, plan_edits, &edits, workspace->inputs.wait.value))
        return false;
    for (size_t index = 0; index < edits.count; index++)
        transfer_remove(workspace->job, edits.items[index].inputs.transfer_id ?: "");
    emit_number(workspace->result, "seq", workspace->head.seq);
    return true;
}

static bool edit_once(struct workspace *workspace, enum verb verb)
{
    struct edit edit = { workspace->inputs, verb };
    return commit_edits(workspace, (struct edits){ &edit, 1 }) &&
           (verb == VERB_REMOVE || entry_emit_at(workspace, edit.target ?: edit.path));
}

static bool run_transaction(struct workspace *workspace)
{
    struct edits edits = { .count = scan_count(workspace->inputs.operations), .is_transaction = true };
    if (!edits.count || edits.count > OPERATIONS_MAX)
        return fail(workspace->error, STATUS_INVALID_PARAMS, "operations must be a list of 1 to %d", OPERATIONS_MAX);
    struct edit *edit = edits.items = arena_zeroed(workspace->arena, edits.count * sizeof *edit);
    SCAN_EACH (entry, workspace->inputs.operations) {
        if (!inputs_read(entry.value, &edit->inputs, workspace->arena, workspace->error) ||
            !inputs_choose(edit->inputs.op ?: "", "op", verb_names, &edit->verb, workspace->error))
            return fail_in(workspace, &edits, (size_t)(edit - edits.items));
        edit++;
    }
    return commit_edits(workspace, edits);
}

#define EDIT_JOB(name, verb, opening)                                                                                  \
    static bool run_##name(struct workspace *workspace)                                                                \
    {                                                                                                                  \
        return edit_once(workspace, verb);                                                                             \
    }                                                                                                                  \
    WORKSPACE_JOB(name, opening)

EDIT_JOB(write, VERB_WRITE, OPEN_OR_CREATE)
EDIT_JOB(append, VERB_APPEND, OPEN_OR_CREATE)
EDIT_JOB(mkdir, VERB_MKDIR, OPEN_OR_CREATE)
EDIT_JOB(remove, VERB_REMOVE, OPEN_EXISTING)
EDIT_JOB(move, VERB_MOVE, OPEN_EXISTING)
WORKSPACE_JOB(transaction, OPEN_OR_CREATE)

const struct actor_method workspace_editing_jobs[] = {
    { "workspace.write", job_write },
    { "workspace.append", job_append },
    { "workspace.mkdir", job_mkdir },
    { "workspace.remove", job_remove },
    { "workspace.move", job_move },
    { "workspace.transaction", job_transaction },
    { 0 },
};
