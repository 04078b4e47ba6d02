#include <git2/sys/path.h>

#include "workspace/exchange/ignore.h"
#include "workspace/exchange/project.h"
#include "workspace/store/blob.h"
#include "workspace/store/draft.h"
#include "workspace/store/folder.h"

struct exporting {
    const struct project *project;
    struct git_export *export;
    struct objects target; /* The user's repository. */
    struct ignores *ignores;
    struct error *error;
    struct buffer path; /* In that. */
    bool trusts_modes;
};

/* What one name stands for: in the workspace, as it was imported, in `kept`, and in the commit. */
struct versions {
    struct item work, imported, kept, committed;
};

static bool notice(struct exporting *exporting, const char *reason)
{
    const char *within = exporting->path.data + strlen(exporting->project->prefix);
    return report_notice(exporting->export->report, within + (*within == '/'), reason);
}

static bool take_into_stream(void *stream, struct slice piece, struct error *error)
{
    return git_succeeded(git_odb_stream_write(stream, piece.data, piece.size), "write a large file to git", error);
}

static bool copy_large(struct exporting *exporting, struct blob *blob, git_oid *id)
{
    git_odb *database = NULL;
    git_odb_stream *stream = NULL;
    int result = objects_open_disk(&exporting->target, &database);
    result = result ?: git_odb_open_wstream(&stream, database, blob->size, GIT_OBJECT_BLOB);
    bool copied =
        git_succeeded(result, "write a large file to git", exporting->error) &&
        blob_pour(blob, take_into_stream, stream) &&
        git_succeeded(git_odb_stream_finalize_write(id, stream), "write a large file to git", exporting->error);
    git_odb_stream_free(stream);
    git_odb_free(database);
    return copied;
}

/* With the repository's rules for line ends, as `git add` would. */
static bool copy_small(struct exporting *exporting, struct slice content, struct item *item)
{
    git_filter_list *filters = NULL;
    git_buf cleaned = { 0 };
    int result = item_is_file(*item)
                     ? git_filter_list_load(&filters, exporting->target.repository, NULL, exporting->path.data,
                                            GIT_FILTER_TO_ODB, GIT_FILTER_ALLOW_UNSAFE)
                     : 0;
    if (filters)
        result = git_filter_list_apply_to_buffer(&cleaned, filters, content.data, content.size);
    bool copied = git_succeeded(result, "apply the repository's attributes", exporting->error) &&
                  objects_add(&exporting->target, GIT_OBJECT_BLOB,
                              filters ? (struct slice){ cleaned.ptr, cleaned.size } : content, &item->id);
    git_buf_dispose(&cleaned);
    git_filter_list_free(filters);
    return copied;
}

static bool has_filter_program(struct exporting *exporting)
{
    const char *value = NULL;
    return git_attr_get(&value, exporting->target.repository, 0, exporting->path.data, "filter") == 0 &&
           GIT_ATTR_HAS_VALUE(value);
}

static bool convert_file(struct exporting *exporting, struct versions at, struct item *item)
{
    BLOB_AUTO struct blob blob = { 0 };
    *item = at.work;
    if (!exporting->trusts_modes && item_is_file(at.work) && at.work.mode == at.imported.mode)
        item->mode = item_is_file(at.committed) ? at.committed.mode : ITEM_FILE;
    if (git_oid_equal(&at.work.id, &at.committed.id))
        return true;
    if (has_filter_program(exporting)) {
        bool is_untouched = item_equals(at.work, at.imported) && item_has_blob(at.committed);
        notice(exporting, is_untouched ? "kept as it was committed, since its git filter (such as LFS) is not run"
                                       : "committed as it is, since its git filter (such as LFS) is not run");
        if (is_untouched) {
            *item = at.committed;
            return true;
        }
    }
    if (!blob_open(&blob, exporting->export->objects, &at.work.id))
        return false;
    report_file(exporting->export->report, blob.size);
    return blob.content.data ? copy_small(exporting, blob.content, item)
                             : objects_has(&exporting->target, &item->id) || copy_large(exporting, &blob, &item->id);
}

/* Rules that the work has not touched are read from disk, which also has those that ignore themselves. */
static bool take_rules(struct exporting *exporting, const struct folder *work, const struct folder *imported)
{
    BLOB_AUTO struct blob blob = { 0 };
    const struct folder_entry *now = folder_find(work, ".gitignore"), *before = folder_find(imported, ".gitignore");
    struct item rules = now ? now->item : NO_ITEM;
    if (item_equals(rules, before ? before->item : NO_ITEM))
        return true;
    if (item_is_file(rules) && !blob_open(&blob, exporting->export->objects, &rules.id))
        return false;
    ignores_override(exporting->ignores, buffer_text(&exporting->path), blob.content);
    return true;
}

static bool is_gitmodules(const char *path)
{
    const char *name = path_name(path);
    return git_path_is_gitfile(name, strlen(name), GIT_PATH_GITFILE_GITMODULES, GIT_PATH_FS_GENERIC) > 0;
}

static bool convert(struct exporting *exporting, struct versions at, struct item *item);

static bool convert_directory(struct exporting *exporting, struct versions at, struct item *item)
{
    struct objects *objects = exporting->export->objects;
    FOLDER_AUTO struct folder work = { 0 }, imported = { 0 }, kept = { 0 }, committed = { 0 }, result = { 0 };
    if (!folder_load(&work, objects, at.work) || !folder_load(&imported, objects, at.imported) ||
        !folder_load(&kept, objects, at.kept) || !folder_load(&committed, &exporting->target, at.committed) ||
        !take_rules(exporting, &work, &imported))
        return false;
    struct item items[4], converted;
    for (const char *name;
         (name = folders_next((struct folder *[]){ &work, &imported, &kept, &committed }, 4, items));) {
        size_t size = path_enter(&exporting->path, name);
        if (!convert(exporting, (struct versions){ items[0], items[1], items[2], items[3] }, &converted))
            return false;
        path_leave(&exporting->path, size);
        folder_add(&result, name, converted);
    }
    *item = NO_ITEM;
    return !folder_count(&result) || folder_save(&result, &exporting->target, item);
}

static bool convert(struct exporting *exporting, struct versions at, struct item *item)
{
    *item = NO_ITEM;
    if (at.kept.mode == ITEM_SUBMODULE && item_is_directory(at.work)) {
        *item = at.kept;
        return item_equals(at.work, at.imported) ||
               notice(exporting, "changes within a submodule are not on the branch; an export to a directory has them");
    }
    if (at.work.mode && !at.imported.mode && !at.committed.mode &&
        ignores_cover(exporting->ignores, exporting->path.data, item_is_directory(at.work)))
        return notice(exporting, "left out, since the repository ignores it");
    if (at.work.mode && !item_is_file(at.work) && is_gitmodules(exporting->path.data))
        return notice(exporting, "left out, since git takes only a file by that name");
    if (item_has_blob(at.work))
        return convert_file(exporting, at, item);
    if (item_equals(at.work, empty_directory) && !item_is_directory(at.kept))
        return notice(exporting, "git cannot hold an empty directory");
    if (!at.work.mode && !item_is_directory(at.kept))
        *item = at.imported.mode ? NO_ITEM : at.kept;
    else if (at.work.mode && item_equals(at.work, at.committed) && !at.kept.mode)
        *item = at.work;
    else
        return convert_directory(exporting, at, item);
    return true;
}

/* Where the disk has no executable bits, as on a Windows drive, those that were imported mean nothing. */
static bool trusts_modes(git_repository *repository)
{
    git_config *config = NULL;
    int trusts = true;
    bool is_set = git_repository_config_snapshot(&config, repository) == 0 &&
                  git_config_get_bool(&trusts, config, "core.fileMode") == 0;
    git_config_free(config);
    return !is_set || trusts;
}

static bool convert_root(struct exporting *exporting, const git_commit *parent, struct item *root)
{
    const struct project *project = exporting->project;
    struct versions at = { exporting->export->tree, project->tree, project->kept };
    struct item converted;
    *root = parent ? (struct item){ ITEM_DIRECTORY, *git_commit_tree_id(parent) } : empty_directory;
    exporting->ignores = ignores_new(exporting->target.repository);
    exporting->trusts_modes = trusts_modes(exporting->target.repository);
    path_enter(&exporting->path, project->prefix);
    return item_at(&exporting->target, *root, project->prefix, &at.committed) &&
           convert_directory(exporting, at, &converted) &&
           item_graft(&exporting->target, root, project->prefix, converted);
}

static bool add_commit(struct exporting *exporting, const git_commit *parent, struct item root)
{
    git_repository *repository = exporting->target.repository;
    git_signature *author = NULL;
    git_tree *tree = NULL;
    git_buf text = { 0 }, message = { 0 };
    int result =
        git_signature_default(&author, repository) ? git_signature_now(&author, "Shoal", "shoal@localhost") : 0;
    result = result ?: git_tree_lookup(&tree, repository, &root.id);
    result = result ?: git_message_prettify(&message, exporting->export->message, 0, '#');
    result =
        result
            ?: git_commit_create_buffer(&text, repository, author, author, NULL, message.ptr, tree, !!parent, &parent);
    bool added = git_succeeded(result, "make the commit", exporting->error) &&
                 objects_add(&exporting->target, GIT_OBJECT_COMMIT, (struct slice){ text.ptr, text.size },
                             &exporting->export->commit) &&
                 objects_flush(&exporting->target);
    git_buf_dispose(&text);
    git_buf_dispose(&message);
    git_tree_free(tree);
    git_signature_free(author);
    return added;
}

static bool check_directories(struct exporting *exporting, const char *branch)
{
    ARENA_AUTO struct arena arena = { 0 };
    git_oid unused;
    for (const char *slash = branch; (slash = strchr(slash, '/')); slash++) {
        int size = (int)(slash - branch);
        const char *above = arena_format(&arena, "refs/heads/%.*s", size, branch);
        if (git_reference_name_to_id(&unused, exporting->target.repository, above) == 0)
            return fail(exporting->error, STATUS_ALREADY_EXISTS,
                        "git cannot have a branch '%.200s' beside '%.*s'; choose another name", branch, size, branch);
    }
    return true;
}

static bool check_branch(struct exporting *exporting, const char *reference)
{
    git_repository *repository = exporting->target.repository;
    const char *name = exporting->export->branch;
    git_reference *existing = NULL, *head = NULL;
    int is_valid = 0;
    if (git_branch_name_is_valid(&is_valid, name) < 0 || !is_valid)
        return fail(exporting->error, STATUS_INVALID_PARAMS, "git takes no branch by the name '%.200s'", name);
    bool exists = git_reference_lookup(&existing, repository, reference) == 0;
    const char *current =
        git_reference_lookup(&head, repository, "HEAD") == 0 ? git_reference_symbolic_target(head) : NULL;
    bool is_checked_out = (exists && git_branch_is_checked_out(existing)) || slice_is(slice_of(current), reference);
    git_reference_free(existing);
    git_reference_free(head);
    if (is_checked_out)
        return fail(exporting->error, STATUS_ALREADY_EXISTS, "the branch '%s' is checked out; choose another name",
                    name);
    return !exists || exporting->export->replaces ||
           fail(exporting->error, STATUS_ALREADY_EXISTS, "the branch '%s' exists; replacing it takes force", name);
}

static bool find_parent(struct exporting *exporting, git_commit **parent)
{
    git_oid id;
    const char *commit = exporting->project->commit;
    return !commit ||
           git_succeeded(git_oid_fromstr(&id, commit) ?: git_commit_lookup(parent, exporting->target.repository, &id),
                         "find the imported commit", exporting->error);
}

static bool open_target(struct exporting *exporting, const char *reference)
{
    return objects_open_repository(&exporting->target, exporting->project->repository,
                                   exporting->export->objects->cancelled, exporting->error) &&
           check_branch(exporting, reference) && check_directories(exporting, exporting->export->branch);
}

bool project_check_export(const struct project *project, struct git_export *export)
{
    struct exporting exporting = { project, export, .error = export->objects->error };
    bool is_free = open_target(&exporting, arena_format(&export->objects->arena, "refs/heads/%s", export->branch));
    objects_close(&exporting.target);
    return is_free;
}

bool project_export(const struct project *project, struct git_export *export)
{
    struct exporting exporting = { project, export, .error = export->objects->error };
    git_commit *parent = NULL;
    git_reference *made = NULL;
    struct item root;
    const char *reference = arena_format(&export->objects->arena, "refs/heads/%s", export->branch);
    bool exported = open_target(&exporting, reference) && find_parent(&exporting, &parent) &&
                    convert_root(&exporting, parent, &root) && add_commit(&exporting, parent, root) &&
                    git_succeeded(git_reference_create(&made, exporting.target.repository, reference, &export->commit,
                                                       export->replaces, "shoal: export"),
                                  "make the branch", exporting.error);
    git_reference_free(made);
    git_commit_free(parent);
    ignores_free(exporting.ignores);
    objects_close(&exporting.target);
    buffer_fini(&exporting.path);
    return exported;
}
