#include "common/actor_content.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/actor_state.h"
#include "common/encoding.h"
#include "common/file.h"

#define SPACE "@content"
#define MARK_PREFIX "content-"

enum {
    MARK_DIGITS = 16,
};

/* Of nodes that do this at once, all go on with the winner's mark. */
static bool mark(struct actor_job *job, const char *path, struct state_entry *stored)
{
    char digits[MARK_DIGITS + 1];
    random_hex(digits, MARK_DIGITS);
    const char *name = arena_format(&job->arena, MARK_PREFIX "%s", digits);
    DESCRIPTOR_AUTO int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return fail_errno(&job->error, "this node cannot see the content directory %s", path);
    if (!file_replace(directory, name, SLICE(""), &job->error))
        return false;
    if (!state_set(job, SPACE, SLICE("mark"), slice_of(arena_format(&job->arena, "\"%s\"", name)), IF_VERSION(0))) {
        if (job->error.status != STATUS_VERSION_CONFLICT)
            return false;
        unlinkat(directory, name, 0);
    }
    return state_get(job, SPACE, SLICE("mark"), stored);
}

static bool check_mark(struct actor_job *job)
{
    const char *path = content_directory(job->data_dir, &job->arena);
    struct state_entry stored;
    if (!state_get(job, SPACE, SLICE("mark"), &stored) || (!stored.version && !mark(job, path, &stored)))
        return false;
    const char *name = scan_text(stored.value, &job->arena);
    return access(arena_format(&job->arena, "%s/%s", path, name), F_OK) == 0 ||
           fail(&job->error, STATUS_FAILED,
                "this node cannot see the shared content directory: %s lacks its mark, the file %s; mount it there, or "
                "name it with --content-dir",
                path, name);
}

bool content_check(struct actor_job *job)
{
    /* There is one mark for all tenants. */
    struct tenant own = job->tenant;
    job->tenant = OPERATOR;
    bool is_seen = !content_is_shared(job->data_dir) || check_mark(job);
    job->tenant = own;
    return is_seen;
}
