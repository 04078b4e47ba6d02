#include "workspace/sync/git_traces.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "workspace/sync/sandbox_git.h"

#define LOGS_PATH ".git/logs"

enum {
    REFS_SIZE_MAX = 64 * 1024,
};

void git_traces_fini(struct git_traces *traces)
{
    buffer_fini(&traces->refs);
}

/* Only a ref that was moved in the sandbox has a reflog, and git removes that with the ref. */
void git_traces_add(struct git_traces *traces, const char *path)
{
    if (traces->refs.size < REFS_SIZE_MAX &&
        (strcmp(path, LOGS_PATH "/refs/stash") == 0 || path_covers(LOGS_PATH "/refs/heads", path)))
        buffer_append_bytes(&traces->refs, path + sizeof LOGS_PATH, strlen(path + sizeof LOGS_PATH) + 1);
}

static void read_logs(struct git_traces *traces, int parent, const char *path, size_t depth)
{
    LISTING_AUTO DIR *listing = depth < PATH_DEPTH_MAX ? listing_open(parent, path_name(path)) : NULL;
    for (const char *name; (name = listing_next(listing));) {
        ARENA_AUTO struct arena arena = { 0 };
        struct stat status;
        if (fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(status.st_mode))
            read_logs(traces, dirfd(listing), path_join(path, name, &arena), depth + 1);
        else if (S_ISREG(status.st_mode))
            git_traces_add(traces, path_join(path, name, &arena));
    }
}

void git_traces_read(struct git_traces *traces, int directory)
{
    DESCRIPTOR_AUTO int git = openat(directory, ".git", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DESCRIPTOR_AUTO int head = openat(git, "HEAD", O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (pread(head, traces->head, GIT_HEAD_SIZE_MAX, 0) < 0)
        traces->head[0] = '\0';
    read_logs(traces, git, LOGS_PATH, 0);
}

void git_traces_report(const struct git_traces *traces, const struct capture *capture)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *head = *traces->head ? traces->head : SANDBOX_GIT_HEAD;
    for (struct slice rest = buffer_slice(&traces->refs); rest.size;) {
        const char *ref = slice_split(&rest, '\0').data;
        if (strcmp(head, arena_format(&arena, "ref: %s\n", ref)) != 0)
            report_notice(capture->report, path_join(capture->path, path_join(".git", ref, &arena), &arena),
                          "a stash or another git branch is not kept, only the files that are checked out");
    }
}
