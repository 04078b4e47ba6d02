#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "common/file.h"
#include "workspace/exchange/ignore.h"
#include "workspace/exchange/project.h"
#include "workspace/store/draft.h"

/* A repository whose rules hold below `mount`, a path in the tree, which is `prefix` to the repository itself. */
struct level {
    git_repository *repository;
    git_index *index;
    struct ignores *ignores;
    const char *mount, *prefix;
    bool is_expected; /* The project's own, or a submodule. */
};

struct sifting {
    struct project *project;
    const struct capture *capture;
    struct buffer levels;
    struct stat avoided;
    struct arena *arena;
};

static struct level *top_level(const struct sifting *sifting)
{
    size_t count = BUFFER_COUNT(&sifting->levels, struct level);
    return count ? &BUFFER_ITEMS(&sifting->levels, struct level)[count - 1] : NULL;
}

static void pop_level(struct sifting *sifting)
{
    ignores_free(top_level(sifting)->ignores);
    git_index_free(top_level(sifting)->index);
    git_repository_free(top_level(sifting)->repository);
    sifting->levels.size -= sizeof(struct level);
}

static int push_level(struct sifting *sifting, const char *directory, unsigned flags, struct level level)
{
    int result = git_repository_open_ext(&level.repository, directory, flags, NULL);
    result = result ?: git_repository_is_bare(level.repository) ? GIT_ENOTFOUND : 0;
    result = result ?: git_repository_index(&level.index, level.repository);
    level.ignores = result ? NULL : ignores_new(level.repository);
    BUFFER_PUSH(&sifting->levels, level);
    if (result)
        pop_level(sifting);
    return result;
}

/* What git tracks is wanted even if a rule would ignore it. */
static bool is_ignored(const struct level *level, const char *path, bool is_directory)
{
    ARENA_AUTO struct arena arena = { 0 };
    size_t unused;
    return ignores_cover(level->ignores, path, is_directory) && git_index_find(&unused, level->index, path) != 0 &&
           git_index_find_prefix(&unused, level->index, arena_format(&arena, "%s/", path)) != 0;
}

static bool enter_directory(struct sifting *sifting, const char *path, bool is_submodule)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *directory = arena_format(&arena, "%s/%s", sifting->project->directory, path);
    if (access(arena_format(&arena, "%s/.git", directory), F_OK) != 0)
        return !is_submodule || report_notice(sifting->capture->report, path, "the submodule is not checked out");
    struct level level = { .mount = arena_text(sifting->arena, slice_of(path)),
                           .prefix = "",
                           .is_expected = is_submodule };
    return push_level(sifting, directory, GIT_REPOSITORY_OPEN_NO_SEARCH, level) == 0 || !is_submodule ||
           report_notice(sifting->capture->report, path,
                         "the submodule's repository cannot be read, so nothing in it is ignored");
}

static bool sift(void *context, const char *path, const struct stat *status, bool *is_wanted)
{
    struct sifting *sifting = context;
    ARENA_AUTO struct arena arena = { 0 };
    bool is_directory = S_ISDIR(status->st_mode), is_submodule = false;
    while (top_level(sifting) && !path_covers(top_level(sifting)->mount, path))
        pop_level(sifting);
    const struct level *level = top_level(sifting);
    if (level) {
        const char *within = path + strlen(level->mount) + !!*level->mount,
                   *inner = path_join(level->prefix, within, &arena);
        const git_index_entry *entry = is_directory ? git_index_get_bypath(level->index, inner, 0) : NULL;
        is_submodule = entry && entry->mode == ITEM_SUBMODULE;
        bool is_git = strcmp(inner, ".git") == 0;
        *is_wanted = is_git ? !level->is_expected : !is_ignored(level, inner, is_directory);
        sifting->project->ignored_count += !is_git && !*is_wanted;
    }
    if (*is_wanted && status->st_ino == sifting->avoided.st_ino && status->st_dev == sifting->avoided.st_dev)
        *is_wanted = !report_notice(sifting->capture->report, path, "this is Shoal's own data directory");
    return !*is_wanted || !is_directory || enter_directory(sifting, path, is_submodule);
}

/*
 * libgit2 says "not found" also of a repository that it will not or cannot open. Going on without that one's rules
 * would hand its ignored files, secrets among them, to the agents.
 */
static bool check_no_repository(struct sifting *sifting)
{
    const char *directory = sifting->project->directory;
    git_buf found = { 0 };
    struct stat status;
    bool has_one = lstat(arena_format(sifting->arena, "%s/.git", directory), &status) == 0 ||
                   (git_repository_discover(&found, directory, false, NULL) == 0 && strstr(found.ptr, "/.git/"));
    git_buf_dispose(&found);
    return !has_one || fail(sifting->capture->objects->error, STATUS_FAILED,
                            "cannot open the git repository of %.300s: it is damaged, or another user's and not in "
                            "git's safe.directory",
                            directory);
}

/* A directory that its repository ignores, as a home directory's may, is no part of that. */
static bool find_repository(struct sifting *sifting)
{
    struct project *project = sifting->project;
    struct error *error = sifting->capture->objects->error;
    char root[PATH_MAX];
    int result = push_level(sifting, project->directory, 0, (struct level){ .mount = "", .is_expected = true });
    if (result)
        return result == GIT_ENOTFOUND ? check_no_repository(sifting)
                                       : git_succeeded(result, "read the git repository", error);
    struct level *level = top_level(sifting);
    bool is_within =
        realpath(git_repository_workdir(level->repository), root) && path_is_within(project->directory, root);
    level->prefix = path_normalize(slice_of(is_within ? project->directory + strlen(root) : ""), sifting->arena);
    if (!is_within || (*level->prefix && is_ignored(level, level->prefix, true))) {
        pop_level(sifting);
        return true;
    }
    git_oid commit;
    project->repository = arena_text(sifting->arena, slice_of(root));
    project->prefix = level->prefix;
    result = git_reference_name_to_id(&commit, level->repository, "HEAD");
    project->commit = result ? NULL : id_text(&commit, sifting->arena);
    return result == GIT_ENOTFOUND || git_succeeded(result, "read the repository's HEAD", error);
}

/* A submodule that was moved to another commit is an uncommitted edit like any other. */
static void read_submodule_head(const char *directory, git_oid *commit)
{
    git_repository *repository = NULL;
    git_oid head;
    if (git_repository_open_ext(&repository, directory, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL) == 0 &&
        git_reference_name_to_id(&head, repository, "HEAD") == 0)
        *commit = head;
    git_repository_free(repository);
}

static bool keep_entry(struct sifting *sifting, const git_index_entry *entry, struct draft *files, struct draft *kept)
{
    const struct project *project = sifting->project;
    const char *path = entry->path + strlen(project->prefix) + !!*project->prefix;
    struct item there, item = { entry->mode, entry->id };
    if (!draft_peek(files, path, &there))
        return false;
    if (there.mode && item.mode != ITEM_SUBMODULE)
        return true;
    const char *on_disk = arena_format(&kept->arena, "%s/%s", project->directory, path);
    struct stat status;
    bool is_sparse = entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE;
    if (!is_sparse && lstat(on_disk, &status) < 0 && errno != EACCES)
        return true;
    if (item.mode == ITEM_SUBMODULE)
        read_submodule_head(on_disk, &item.id);
    return draft_put(kept, path, item) || kept->objects->error->status == STATUS_PATH_CONFLICT;
}

static bool find_kept(struct sifting *sifting, git_index *index)
{
    struct project *project = sifting->project;
    DRAFT_AUTO struct draft files = DRAFT_OF(sifting->capture->objects, project->tree);
    DRAFT_AUTO struct draft kept = DRAFT_OF(sifting->capture->objects, empty_directory);
    for (size_t at = 0; at < git_index_entrycount(index); at++) {
        const git_index_entry *entry = git_index_get_byindex(index, at);
        if (path_covers(project->prefix, entry->path) && strcmp(project->prefix, entry->path) != 0 &&
            !keep_entry(sifting, entry, &files, &kept))
            return false;
    }
    return draft_get(&kept, "", &project->kept);
}

bool project_read(struct project *project, struct capture capture, const char *avoided, struct arena *arena)
{
    struct sifting sifting = { project, &capture, .arena = arena };
    stat(avoided, &sifting.avoided);
    capture.filter = sift;
    capture.context = &sifting;
    bool succeeded = find_repository(&sifting) &&
                     capture_directory(&capture, project->directory, project->tree, &project->tree) &&
                     (!project->repository || find_kept(&sifting, BUFFER_ITEMS(&sifting.levels, struct level)->index));
    while (top_level(&sifting))
        pop_level(&sifting);
    buffer_fini(&sifting.levels);
    return succeeded;
}
