#include "workspace/sync/sandbox_git.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/store/blob.h"
#include "workspace/store/packs.h"
#include "workspace/store/path.h"

/* An overlay changes inode and device numbers, and a namespace the owner; git must not take that for an edit. */
static const char configuration[] = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tcheckStat = minimal\n"
                                    "[gc]\n\tauto = 0\n[user]\n\tname = Shoal\n\temail = shoal@localhost\n";

static bool make_parent(const char *path, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    return directory_make_shared(arena_text(&arena, (struct slice){ path, (size_t)(path_name(path) - 1 - path) }),
                                 error);
}

static bool write_file(const char *directory, const char *name, const char *content, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *path = arena_format(&arena, "%s/%s", directory, name);
    if (!make_parent(path, error))
        return false;
    DESCRIPTOR_AUTO int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return (file >= 0 && descriptor_write_all(file, slice_of(content))) || fail_errno(error, "cannot write %s", path);
}

bool sandbox_git_begin(struct sandbox_git *git, const char *root, const char *below)
{
    struct error *error = git->objects->error;
    git->directory = arena_format(&git->arena, "%s/.git", root);
    const char *index = arena_format(&git->arena, "%s/index", git->directory);
    return directory_make_shared(arena_format(&git->arena, "%s/objects/pack", git->directory), error) &&
           (!below || tree_copy(arena_format(&git->arena, "%s/.git/index", below), index, error)) &&
           git_succeeded(git_index_open(&git->index, index), "open a sandbox's index", error);
}

static bool add_large_blob(struct sandbox_git *git, const git_oid *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *from = blob_path(git->objects->home, id, &arena), *to = blob_path(git->directory, id, &arena);
    return make_parent(to, git->objects->error) &&
           (access(to, F_OK) == 0 || (git->shares_files && link(from, to) == 0) ||
            tree_copy(from, to, git->objects->error));
}

bool sandbox_git_note(struct sandbox_git *git, const struct change *change, const struct stat *status)
{
    if (item_has_blob(change->before) && !item_has_blob(change->after))
        git_index_remove(git->index, change->path, 0);
    else if (item_is_directory(change->before) && !item_is_directory(change->after))
        git_index_remove_directory(git->index, arena_format(&git->arena, "%s/", change->path), 0);
    if (item_has_blob(change->after)) {
        git_index_entry entry = { .ctime.seconds = (int32_t)status->st_ctime,
                                  .mtime.seconds = (int32_t)status->st_mtime,
                                  .mode = change->after.mode,
                                  .file_size = (uint32_t)status->st_size,
                                  .id = change->after.id,
                                  .path = change->path };
        /* Git refuses a few more names than a workspace does. Such a file shows as untracked. */
        git_index_add(git->index, &entry);
        if (status->st_size > BLOB_SMALL_SIZE_MAX)
            return add_large_blob(git, &change->after.id);
    }
    if (change->after.mode)
        BUFFER_PUSH(&git->ids, change->after.id);
    return true;
}

static bool add_commit(struct sandbox_git *git, struct item tree, git_oid *id)
{
    /* One tree must always give one commit: a restarted run may get new lower layers, and has built on the old. */
    const char *author = "Shoal <shoal@localhost> 946684800 +0000";
    const char *commit =
        arena_format(&git->arena,
                     "tree %s\nauthor %s\ncommitter %s\n\nStart from the workspace\n\n"
                     "Only the files that are checked out are kept: no commit, stash or other branch.\n",
                     id_text(&tree.id, &git->arena), author, author);
    if (!objects_add(git->objects, GIT_OBJECT_COMMIT, slice_of(commit), id))
        return false;
    BUFFER_PUSH(&git->ids, tree.id);
    BUFFER_PUSH(&git->ids, *id);
    return true;
}

bool sandbox_git_finish(struct sandbox_git *git, struct item tree)
{
    struct error *error = git->objects->error;
    git_oid commit;
    return add_commit(git, tree, &commit) && packs_write(git->objects, &git->ids, git->directory, NULL) &&
           git_succeeded(git_index_write(git->index), "write a sandbox's index", error) &&
           write_file(git->directory, "config", configuration, error) &&
           write_file(git->directory, "HEAD", SANDBOX_GIT_HEAD, error) &&
           write_file(git->directory, "refs/heads/workspace",
                      arena_format(&git->arena, "%s\n", id_text(&commit, &git->arena)), error);
}

void sandbox_git_fini(struct sandbox_git *git)
{
    git_index_free(git->index);
    buffer_fini(&git->ids);
    arena_fini(&git->arena);
}

bool sandbox_git_hide(const char *root, struct words paths, struct error *error)
{
    BUFFER_AUTO struct buffer patterns = { 0 };
    for (size_t index = 0; index < paths.count; index++) {
        buffer_append_byte(&patterns, '/');
        for (const char *at = paths.items[index]; *at; at++) {
            if (strchr("*?[\\ ", *at))
                buffer_append_byte(&patterns, '\\');
            buffer_append_bytes(&patterns, *at == '\n' ? "?" : at, 1);
        }
        buffer_append_byte(&patterns, '\n');
    }
    return write_file(root, ".git/info/exclude", buffer_text(&patterns), error);
}
